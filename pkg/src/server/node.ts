// From a Fetch-API handler to a listener for Node's `http` and for Express.

import { Buffer } from 'node:buffer';
import type { IncomingMessage, ServerResponse } from 'node:http';

/** What Express adds, if it is there. */
type NodeRequest = IncomingMessage & { originalUrl?: string; body?: unknown };

function requestFrom(incoming: NodeRequest, signal: AbortSignal): Request {
  const { method = 'GET', headers, originalUrl, url = '/', body } = incoming;
  const named = Object.entries(headers).filter(([name]) => !name.startsWith(':'));
  const scheme = 'encrypted' in incoming.socket ? 'https' : 'http';
  return new Request(`${scheme}://${headers.host ?? 'localhost'}${originalUrl ?? url}`, {
    method,
    headers: named.map(([name, value]) => [name, String(value)]),
    // A body parser may have read it already.
    body:
      method === 'POST'
        ? body instanceof Uint8Array
          ? body
          : incoming.iterator({ destroyOnReturn: false })
        : undefined,
    duplex: 'half',
    signal,
  } as RequestInit);
}

/** `authorize` then gets Node's own request as its second argument, with whatever middleware has put on it. */
export function toNodeHandler<Incoming extends IncomingMessage>(
  handler: (request: Request, context: Incoming) => Promise<Response>,
): (request: Incoming, response: ServerResponse) => Promise<void> {
  return async (incoming, outgoing) => {
    const gone = new AbortController();
    outgoing.once('close', () => gone.abort());
    let request: Request;
    try {
      request = requestFrom(incoming, gone.signal);
    } catch {
      return void outgoing.writeHead(400).end();
    }
    const response = await handler(request, incoming);
    const body = Buffer.from(await response.arrayBuffer());
    incoming.resume();
    outgoing
      .writeHead(response.status, { ...Object.fromEntries(response.headers), 'content-length': body.length })
      .end(body);
  };
}
