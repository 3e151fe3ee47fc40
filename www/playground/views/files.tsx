import { Download, Files, Trash2, Upload, X } from 'lucide-react';
import { useState } from 'react';
import type { GridFSFile } from 'satcheldb';
import { useLiveQuery } from 'satcheldb/react';
import { Button, Choice, Empty, FilePicker, Problem } from '../parts/controls';
import { DatabasePicker } from '../parts/database-picker';
import { confirmation, Dialog, useDialog } from '../parts/dialog';
import { brief } from '../results/value';
import { useCollections } from '../state/databases';
import { report } from '../state/notices';
import { save } from '../state/saving';
import { currentDatabase } from '../state/session';
import { useStore } from '../state/store';
import { bytes } from '../units';
import { Preview, Thumbnail } from './preview';
import { bucketNames, bucketOf, USUAL_BUCKET, upload, uploads } from './uploads';

const PAGE = 48;

const nameOf = ({ filename }: GridFSFile) => String(filename || 'unnamed');

function Uploads() {
  return useStore(uploads).map(({ id, file, loaded, controller }) => (
    <div key={id} className="card upload">
      <label className="storage">
        <span className="file-name">
          <strong className="clip">{file.name}</strong>
          {`${bytes(loaded)} of ${bytes(file.size)}`}
        </span>
        <progress value={loaded / (file.size || 1)} />
      </label>
      <Button icon={X} tone="quiet" label={`Cancel ${file.name}`} onClick={() => controller.abort()} />
    </div>
  ));
}

export function FilesView() {
  const db = useStore(currentDatabase);
  const chosen = useStore(bucketNames);
  const bucket = chosen.get(db) ?? USUAL_BUCKET;
  const stored = useCollections(db).data?.flatMap(({ name }) => /^(.+)\.chunks$/.exec(name)?.[1] ?? []) ?? [];
  const buckets = [...new Set([USUAL_BUCKET, ...stored, bucket])];
  const [limit, setLimit] = useState(PAGE);
  const [dialog, openDialog] = useDialog();
  const newest = () =>
    bucketOf(db)
      .find()
      .sort({ uploadDate: -1 })
      .limit(limit + 1);
  const { data: files, error } = useLiveQuery(newest, [db, bucket, limit]);

  const download = (file: GridFSFile) =>
    bucketOf(db)
      .download(file._id)
      .then((blob) => save(blob, nameOf(file)), report);
  const remove = (file: GridFSFile) =>
    confirmation(`Delete ${nameOf(file)}?`, 'Delete', 'It will be gone for good.', () => bucketOf(db).delete(file._id));
  const preview = (file: GridFSFile) => (close: () => void) => (
    <Dialog title={nameOf(file)} isWide onClose={close}>
      <Preview db={db} file={file} />
      <footer>
        <span className="muted">{[bytes(file.length), file.contentType].filter(Boolean).join(' · ')}</span>
        <span className="gap" />
        <Button icon={Download} tone="primary" onClick={() => download(file)}>
          Download
        </Button>
      </footer>
    </Dialog>
  );

  return (
    <div className="page">
      <header className="title">
        <div>
          <h1>Files</h1>
          <p>Kept in GridFS, beside the documents. Drop files anywhere on this page.</p>
        </div>
        <div className="buttons">
          <DatabasePicker />
          <FilePicker icon={Upload} tone="primary" multiple onFiles={upload}>
            Upload
          </FilePicker>
        </div>
      </header>
      {buckets.length > 1 && (
        <span className="inline">
          Bucket{' '}
          <Choice
            label="Bucket"
            value={bucket}
            options={buckets.map((name) => [name, name] as const)}
            onChange={(name) => bucketNames.set(new Map(chosen).set(db, name))}
          />
        </span>
      )}
      <Uploads />
      <Problem>{error?.message}</Problem>
      {files?.length === 0 && (
        <Empty icon={Files} title={`No files in ${db}.${bucket}`}>
          <p>Photos, sound and video can be previewed. They never leave this browser.</p>
        </Empty>
      )}
      <ul className="files">
        {files?.slice(0, limit).map((file) => (
          <li key={brief(file._id)} className="card">
            <button type="button" onClick={() => openDialog(preview(file))}>
              <Thumbnail db={db} file={file} />
              <strong className="clip">{nameOf(file)}</strong>
            </button>
            <div>
              <span className="muted gap">{bytes(file.length)}</span>
              <Button icon={Download} tone="quiet" label={`Download ${nameOf(file)}`} onClick={() => download(file)} />
              <Button
                icon={Trash2}
                tone="quiet"
                label={`Delete ${nameOf(file)}`}
                onClick={() => openDialog(remove(file))}
              />
            </div>
          </li>
        ))}
      </ul>
      {files && files.length > limit && <Button onClick={() => setLimit(limit + PAGE)}>Show more</Button>}
      {dialog}
    </div>
  );
}
