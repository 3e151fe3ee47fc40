// Bytes travel through this folder as async generators, which read no further ahead than they are asked to.

export type Bytes = Uint8Array<ArrayBuffer>;
export type Chunks = AsyncGenerator<Bytes, void, undefined>;

/** Small enough that work on one never holds up the page. */
export const CHUNK_BYTES = 64 * 1024;
const MAX_BUSY_MS = 8;

let busySince = 0;

/** Lets the event loop run if it is due. A message, because timers are slowed in a hidden tab. */
export async function breathe(): Promise<void> {
  if (performance.now() - busySince < MAX_BUSY_MS) return;
  const { port1, port2 } = new MessageChannel();
  await new Promise((resolve) => {
    port1.onmessage = resolve;
    port2.postMessage(0);
  });
  port1.close();
  busySince = performance.now();
}

export function* sliced(bytes: Bytes): Generator<Bytes> {
  for (let at = 0; at < bytes.length; at += CHUNK_BYTES) yield bytes.subarray(at, at + CHUNK_BYTES);
}

/** Feeds `codec` only while it has nothing to give. Under `pipeThrough`, Node's would take in the whole file. */
export async function* through(chunks: Chunks, codec: CompressionStream, explain = (error: unknown) => error): Chunks {
  const writer = codec.writable.getWriter();
  const reader = codec.readable.getReader();
  const never = new Promise<never>(() => {});
  // A write that fails also fails the next read, which reports it.
  const feed = async () => {
    const { done, value } = await chunks.next();
    if (done) writer.close().catch(() => {});
    return done ? never : writer.write(value).catch(() => never);
  };
  let feeding: Promise<void> | undefined;
  try {
    for (;;) {
      const reading = reader.read().catch((error) => Promise.reject(explain(error)));
      let result = await Promise.race([reading, breathe()]);
      while (!result) {
        feeding ??= feed();
        result = await Promise.race([reading, feeding]);
        if (!result) feeding = undefined;
      }
      if (result.done) return;
      yield* sliced(result.value as Bytes);
    }
  } finally {
    reader.cancel().catch(() => {});
    chunks.return().catch(() => {});
  }
}

export const gzipped = (chunks: Chunks): Chunks => through(chunks, new CompressionStream('gzip'));

export function toStream(chunks: Chunks): ReadableStream<Bytes> {
  return new ReadableStream(
    {
      async pull(controller) {
        const { done, value } = await chunks.next();
        if (done) controller.close();
        else controller.enqueue(value);
      },
      cancel: async () => void (await chunks.return()),
    },
    { highWaterMark: 0 },
  );
}

export async function toBlob(chunks: Chunks, type: string): Promise<Blob> {
  // A Blob for each part, so that a browser can move them out of the page's memory as they come.
  const parts: Blob[] = [];
  for await (const chunk of chunks) parts.push(new Blob([chunk]));
  return new Blob(parts, { type });
}
