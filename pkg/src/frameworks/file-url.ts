// A URL for a stored file that follows the file, and under which no file can run as a page of this origin.

import type { ObjectId } from 'bson';
import type { GridFSBucket } from '../gridfs/bucket.js';
import { fileNotFound } from '../gridfs/download.js';
import type { GridFSFile } from '../gridfs/types.js';
import type { LiveSource } from './state.js';

/** Types that a browser shows without running them. No `+`, since it takes any `…+xml` for a document. */
const INERT = /^(?:(?:image|audio|video|font)\/[\w.-]+|application\/(?:pdf|json)|text\/(?:plain|csv|vtt))$/;
const SVG = 'image/svg+xml';

function dataUrl(blob: Blob): Promise<string> {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result as string);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(blob);
  });
}

/**
 * An object URL has the page's origin, so a file that could hold a script is typed as a download. An `<img>` needs an
 * SVG's real type, so that gets a data URL, which has no origin.
 */
async function safeUrl(file: Blob): Promise<string> {
  const type = file.type.split(';')[0].trim();
  const typed = (type: string) => file.slice(0, file.size, type);
  if (type === SVG) return dataUrl(typed(SVG));
  if (!INERT.test(type)) return URL.createObjectURL(typed('application/octet-stream'));
  const charset = /;\s*charset=[\w-]+/.exec(file.type)?.[0] ?? '';
  return URL.createObjectURL(typed(type + charset));
}

/** Gives a URL whenever the file's content is new, and an error while there is no such file. Revokes each in turn. */
export function fileUrl(bucket: GridFSBucket, id: ObjectId): LiveSource<string> {
  return {
    subscribe(observer) {
      let url: string | undefined;
      let reading: AbortController | undefined;

      const release = () => {
        reading?.abort();
        if (url) URL.revokeObjectURL(url);
        url = undefined;
      };
      const fail = (error: Error) => {
        release();
        observer.error?.(error);
      };
      const read = async ([file]: readonly GridFSFile[]) => {
        if (!file) return fail(fileNotFound(id));
        reading?.abort();
        reading = new AbortController();
        const { signal } = reading;
        try {
          const fresh = await safeUrl(await bucket.download(id, { signal }));
          if (signal.aborted) return URL.revokeObjectURL(fresh);
          release();
          url = fresh;
          observer.next?.(fresh);
        } catch (error) {
          if (!signal.aborted) fail(error as Error);
        }
      };

      // Not its name or other metadata, so that a rename does not restart a video.
      const projection = { length: 1, uploadDate: 1, contentType: 1, 'metadata.contentType': 1 };
      const stop = bucket.find({ _id: { $eq: id } }, { projection }).subscribe({ next: read, error: fail });
      return () => {
        stop();
        release();
      };
    },
  };
}
