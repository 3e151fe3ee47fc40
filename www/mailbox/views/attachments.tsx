import { File as FileIcon, X } from 'lucide-react';
import { useState } from 'react';
import type { ObjectId } from 'satcheldb';
import { useFileUrl, useLiveQuery } from 'satcheldb/react';
import { removeAttachment } from '../actions.js';
import { type Attachment, attachments } from '../database.js';
import { fileSize } from '../format.js';
import { announce } from '../notices.js';
import { filesOf } from '../queries.js';
import { Failure, IconButton } from './parts.js';

export function Attachments({ messageId, isRemovable = false }: { messageId: ObjectId; isRemovable?: boolean }) {
  const { data: files, error } = useLiveQuery(() => filesOf(messageId), [messageId]);
  if (error) return <Failure error={error} />;
  if (!files?.length) return null;
  return (
    <ul className="attachments" aria-label="Attachments">
      {files.map((file) => (
        <Card
          key={String(file._id)}
          file={file}
          onRemove={isRemovable ? () => removeAttachment(messageId, file._id) : undefined}
        />
      ))}
    </ul>
  );
}

function Card({ file, onRemove }: { file: Attachment; onRemove?: () => Promise<unknown> }) {
  const { _id, filename, length, contentType } = file;
  const { url, error } = useFileUrl(attachments, _id);
  const [isUnreadable, setUnreadable] = useState(false);
  const hasPreview = contentType?.startsWith('image/') && !onRemove && !isUnreadable && !error;
  return (
    <li>
      <a href={url} download={filename}>
        {hasPreview && (
          <span className="picture">{url && <img src={url} alt="" onError={() => setUnreadable(true)} />}</span>
        )}
        <FileIcon />
        <span className="name">{filename}</span>
        <span className="muted">{error ? 'Not available' : fileSize(length)}</span>
      </a>
      {onRemove && <IconButton icon={X} label={`Remove ${filename}`} onClick={() => announce(onRemove())} />}
    </li>
  );
}
