'use client';
import { useEffect } from 'react';
import * as satcheldb from 'satcheldb';
import { useLiveQuery } from 'satcheldb/react';
import { smallJob } from '../../job.mjs';

const notes = satcheldb.open('notes').collection('notes');

export default function Page() {
  const { data } = useLiveQuery(() => notes.find(), []);
  useEffect(() => {
    globalThis.result = smallJob(satcheldb, { worker: true });
    notes.insertOne({});
  }, []);
  return <p>{data ? `${data.length} stored` : 'loading'}</p>;
}
