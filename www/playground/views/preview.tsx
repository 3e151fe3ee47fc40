// A stored file, shown so that it can never run as part of this page.

import { File as FileIcon, FileMusic, FileText, FileVideoCamera, Image } from 'lucide-react';
import { useEffect, useState } from 'react';
import type { GridFSFile } from 'satcheldb';
import { messageOf } from '../state/notices';
import { bucketOf } from './uploads';

const TEXT_BYTES = 64_000;
const MAX_THUMBNAIL_BYTES = 10_000_000;

/** Only these types are ever given to a URL. None of them is a kind of HTML or XML, which could hold a script. */
const KINDS = [
  ['image', /^image\/(png|jpeg|gif|webp|avif|bmp|x-icon)$/, Image],
  ['svg', /^image\/svg\+xml$/, Image],
  ['audio', /^audio\/[\w.-]+$/, FileMusic],
  ['video', /^video\/[\w.-]+$/, FileVideoCamera],
  ['text', /^text\/|json$|xml$|javascript$/, FileText],
] as const;

const typeOf = ({ contentType }: GridFSFile) =>
  String(contentType ?? '')
    .split(';')[0]
    .trim()
    .toLowerCase();
const kindOf = (file: GridFSFile) =>
  KINDS.find(([, pattern]) => pattern.test(typeOf(file))) ?? ([undefined, undefined, FileIcon] as const);

/** A blob: URL has this page's origin, so an SVG opened in a tab of its own gets a data: URL, which has none. */
const dataUrl = (blob: Blob): Promise<string> =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result as string);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(blob);
  });

/** A file's URL or, for text, its beginning. */
function useContent(db: string, file: GridFSFile, isWanted: boolean): { content?: string; problem?: string } {
  const [state, setState] = useState({});
  useEffect(() => {
    if (!isWanted) return;
    const [kind] = kindOf(file);
    const controller = new AbortController();
    const { signal } = controller;
    async function read(): Promise<string> {
      const end = kind === 'text' ? Math.min(TEXT_BYTES, file.length) : undefined;
      const blob = new Blob([await bucketOf(db).download(file._id, { end, signal })], { type: typeOf(file) });
      if (kind === 'text') return (await blob.text()) + (file.length > TEXT_BYTES ? '…' : '');
      if (kind === 'svg') return dataUrl(blob);
      signal.throwIfAborted();
      const url = URL.createObjectURL(blob);
      signal.addEventListener('abort', () => URL.revokeObjectURL(url));
      return url;
    }
    read().then(
      (content) => setState({ content }),
      (error) => signal.aborted || setState({ problem: messageOf(error) }),
    );
    return () => controller.abort();
  }, [db, file, isWanted]);
  return state;
}

export function Thumbnail({ db, file }: { db: string; file: GridFSFile }) {
  const [kind, , Icon] = kindOf(file);
  const [isBroken, setBroken] = useState(false);
  const { content } = useContent(db, file, (kind === 'image' || kind === 'svg') && file.length <= MAX_THUMBNAIL_BYTES);
  return (
    <span className="thumbnail">
      {content && !isBroken ? <img src={content} alt="" onError={() => setBroken(true)} /> : <Icon />}
    </span>
  );
}

export function Preview({ db, file }: { db: string; file: GridFSFile }) {
  const [kind, , Icon] = kindOf(file);
  const [isBroken, setBroken] = useState(false);
  const { content, problem } = useContent(db, file, kind !== undefined);
  const source = { src: content, onError: () => setBroken(true) };
  function body() {
    if (!kind || problem || isBroken) {
      return (
        <p>
          <Icon />
          {problem ?? 'This browser has no preview for it.'}
        </p>
      );
    }
    if (content === undefined) return <p>Reading…</p>;
    // biome-ignore-start lint/a11y: the keyboard scrolls text, and a user's own media has no captions
    if (kind === 'text') return <pre tabIndex={0}>{content}</pre>;
    if (kind === 'audio') return <audio controls {...source} />;
    if (kind === 'video') return <video controls {...source} />;
    // biome-ignore-end lint/a11y: as above
    return <img alt={String(file.filename)} {...source} />;
  }
  return <div className="preview">{body()}</div>;
}
