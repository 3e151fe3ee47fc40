// The open message: a draft to write, or any other to read.

import { Archive, ArchiveRestore, ArrowLeft, Inbox, Mail, MailX, Reply, Timer, Trash2 } from 'lucide-react';
import { type ReactNode, useEffect } from 'react';
import type { ObjectId } from 'satcheldb';
import { useLiveQuery } from 'satcheldb/react';
import { deleteForGood, mark, move, moveToBin, replyTo } from '../actions.js';
import { BIN_MINUTES } from '../bin.js';
import type { Folder, Message } from '../database.js';
import { fullDate, subjectOf } from '../format.js';
import { announce, type Notice } from '../notices.js';
import { messageById } from '../queries.js';
import { goTo, linkTo, type MailView, TITLES } from '../route.js';
import { Attachments } from './attachments.js';
import { Composer } from './composer.js';
import { Avatar, Countdown, Failure, IconButton, Placeholder, StarButton, takeFocus } from './parts.js';

export function OpenMessage({ view, id }: { view: MailView; id: ObjectId }) {
  const { data: message, error } = useLiveQuery(() => messageById(id), [id]);
  return (
    <>
      <div className="bar tools">
        <a className="icon-button" href={linkTo(view)} aria-label={`Back to ${TITLES[view]}`} title="Back">
          <ArrowLeft />
        </a>
        {message && <Tools message={message} view={view} />}
      </div>
      {error && <Failure error={error} />}
      {message === null && <Placeholder icon={MailX} title="This message has been deleted" />}
      {message && (message.folder === 'drafts' ? <Composer draft={message} /> : <Reader message={message} />)}
    </>
  );
}

function Tools({ message, view }: { message: Message; view: MailView }): ReactNode {
  const { _id, folder, binned } = message;
  const closeAfter = (write: Promise<unknown>, notice?: Notice) =>
    announce(
      write.then(() => goTo(view)),
      notice,
    );

  if (folder === 'bin') {
    const origin = binned?.from ?? 'inbox';
    return (
      <>
        <button
          type="button"
          className="button"
          onClick={() => closeAfter(move(_id, 'bin', origin), { text: `Moved to ${TITLES[origin]}` })}
        >
          <ArchiveRestore /> Restore
        </button>
        <button
          type="button"
          className="button danger"
          onClick={() => closeAfter(deleteForGood({ _id }), { text: 'Deleted for good' })}
        >
          <Trash2 /> Delete now
        </button>
      </>
    );
  }

  const undoFrom = (target: Folder) => () => move(_id, target, folder);
  const moveTo = (target: 'inbox' | 'archive') =>
    closeAfter(move(_id, folder, target), { text: `Moved to ${TITLES[target]}`, undo: undoFrom(target) });
  return (
    <>
      {folder === 'inbox' && <IconButton icon={Archive} label="Archive" onClick={() => moveTo('archive')} />}
      {folder === 'archive' && <IconButton icon={Inbox} label="Move to Inbox" onClick={() => moveTo('inbox')} />}
      <IconButton
        icon={Trash2}
        label="Delete"
        onClick={() => closeAfter(moveToBin(_id, folder), { text: 'Moved to Bin', undo: undoFrom('bin') })}
      />
      {folder !== 'drafts' && (
        <>
          <IconButton icon={Mail} label="Mark as unread" onClick={() => closeAfter(mark(_id, { unread: true }))} />
          <StarButton message={message} />
        </>
      )}
    </>
  );
}

function Reader({ message }: { message: Message }) {
  const { _id, from, to, date, body, binned, unread } = message;
  // biome-ignore lint/correctness/useExhaustiveDependencies: only on opening, or "Mark as unread" would be undone at once
  useEffect(() => {
    if (unread) void announce(mark(_id, { unread: false }));
  }, []);

  return (
    <article className="scroller letter" aria-labelledby="subject">
      {binned && (
        <p className="banner">
          <Timer />
          {binned.until ? (
            <span>
              Deleted for good in <Countdown until={binned.until} />
            </span>
          ) : (
            <span>Deleted for good {BIN_MINUTES} minutes after this device has synced</span>
          )}
        </p>
      )}
      <h2 id="subject" tabIndex={-1} ref={takeFocus}>
        {subjectOf(message)}
      </h2>
      <div className="envelope">
        <Avatar name={from.name} />
        <p>
          <strong>{from.name}</strong> <span className="muted">{from.address}</span>
          <br />
          <span className="muted">to {to || 'nobody'}</span>
        </p>
        <time className="muted" dateTime={date.toISOString()}>
          {fullDate(date)}
        </time>
      </div>
      <p className="body" dir="auto">
        {body}
      </p>
      <Attachments messageId={_id} />
      {!binned && (
        <button
          type="button"
          className="button"
          onClick={() => announce(replyTo(message).then((id) => goTo('drafts', id)))}
        >
          <Reply /> Reply
        </button>
      )}
    </article>
  );
}
