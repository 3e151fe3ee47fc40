// The changes that sync could not keep in their messages, each with a way to get its text back.

import { CloudCheck, FilePen, Paperclip, TriangleAlert } from 'lucide-react';
import { type Conflict, dismiss, keepAsDraft, useConflicts } from '../conflicts.js';
import { shortDate } from '../format.js';
import { announce } from '../notices.js';
import { goTo } from '../route.js';
import { Placeholder } from './parts.js';

export function ConflictList() {
  const conflicts = useConflicts();
  return (
    <div className="wide-pane">
      <div className="bar">
        <h2 id="conflicts-title">Conflicts</h2>
        <span className="muted">Kept until you dismiss them</span>
      </div>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, and may hold nothing else that takes the focus */}
      <section className="scroller" aria-labelledby="conflicts-title" tabIndex={0}>
        {conflicts.length === 0 && (
          <Placeholder icon={CloudCheck} title="No conflicts">
            When two devices change one message, the version that could not be kept waits here.
          </Placeholder>
        )}
        <ul className="conflicts">
          {conflicts.map((conflict) => (
            <Card key={conflict.entries[0]} conflict={conflict} />
          ))}
        </ul>
      </section>
    </div>
  );
}

function Card({ conflict }: { conflict: Conflict }) {
  const { at, subject, explanation, text, files } = conflict;
  const keep = () => announce(keepAsDraft(conflict).then((id) => goTo('drafts', id)));
  return (
    <li>
      <header>
        <h3>{subject}</h3>
        <time className="muted" dateTime={at.toISOString()}>
          {shortDate(at)}
        </time>
      </header>
      <p className="banner">
        <TriangleAlert />
        <span>{explanation}</span>
      </p>
      {text && (
        <blockquote>
          <p className="muted">to {text.to || 'nobody'}</p>
          <p className="body" dir="auto">
            {text.body}
          </p>
          {files.map(({ _id, filename }) => (
            <p key={String(_id)} className="file">
              <Paperclip /> {filename}
            </p>
          ))}
        </blockquote>
      )}
      <div className="actions">
        {text && (
          <button type="button" className="button" onClick={keep}>
            <FilePen /> Keep as a new draft
          </button>
        )}
        <button type="button" className="button" onClick={() => announce(dismiss(conflict))}>
          Dismiss
        </button>
      </div>
    </li>
  );
}
