import * as satcheldb from 'satcheldb';
import { smallJob } from '../../../job.mjs';

export const dynamic = 'force-dynamic';

export async function GET() {
  return Response.json([await smallJob(satcheldb), await smallJob(satcheldb, { worker: true })]);
}
