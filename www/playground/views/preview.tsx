// A stored file, shown so that it can never run as part of this page.

import { File as FileIcon, FileMusic, FileText, FileVideoCamera, Image } from 'lucide-react';
import { useEffect, useState } from 'react';
import type { GridFSFile } from 'satcheldb';
import { useFileUrl } from 'satcheldb/react';
import { messageOf } from '../state/notices';
import { bucketOf } from './uploads';

const TEXT_BYTES = 64_000;
const MAX_THUMBNAIL_BYTES = 10_000_000;

const KINDS = [
  ['image', /^image\/(png|jpeg|gif|webp|avif|bmp|x-icon|svg\+xml)$/, Image],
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

/** The beginning of a file as text. */
function useText(db: string, file: GridFSFile, isWanted: boolean): { text?: string; problem?: string } {
  const [state, setState] = useState({});
  useEffect(() => {
    if (!isWanted) return;
    const controller = new AbortController();
    const { signal } = controller;
    bucketOf(db)
      .download(file._id, { end: Math.min(TEXT_BYTES, file.length), signal })
      .then((blob) => blob.text())
      .then(
        (text) => setState({ text: file.length > TEXT_BYTES ? `${text}…` : text }),
        (error) => signal.aborted || setState({ problem: messageOf(error) }),
      );
    return () => controller.abort();
  }, [db, file, isWanted]);
  return state;
}

export function Thumbnail({ db, file }: { db: string; file: GridFSFile }) {
  const [kind, , Icon] = kindOf(file);
  const [isBroken, setBroken] = useState(false);
  const isWanted = kind === 'image' && file.length <= MAX_THUMBNAIL_BYTES;
  const { url } = useFileUrl(bucketOf(db), isWanted ? file._id : null);
  return (
    <span className="thumbnail">
      {url && !isBroken ? <img src={url} alt="" onError={() => setBroken(true)} /> : <Icon />}
    </span>
  );
}

export function Preview({ db, file }: { db: string; file: GridFSFile }) {
  const [kind, , Icon] = kindOf(file);
  const [isBroken, setBroken] = useState(false);
  const beginning = useText(db, file, kind === 'text');
  const media = useFileUrl(bucketOf(db), kind && kind !== 'text' ? file._id : null);
  const content = beginning.text ?? media.url;
  const problem = beginning.problem ?? media.error?.message;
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
