import { Paperclip } from 'lucide-react';
import { memo } from 'react';
import type { Message } from '../database.js';
import { shortDate, subjectOf } from '../format.js';
import { linkTo, type MailView, TITLES } from '../route.js';
import { Avatar, Countdown, StarButton } from './parts.js';

const PREVIEW_LENGTH = 120;
/** How much of the text before a match a preview keeps. */
const LEAD_LENGTH = 16;

/** Matches where a word starts with one of `words`. Only letters and digits reach the pattern. */
function patternOf(words: string): RegExp | undefined {
  const starts = words.match(/[\p{L}\p{N}]+/gu);
  return starts ? new RegExp(`(?<![\\p{L}\\p{N}])(${starts.join('|')})`, 'iu') : undefined;
}

function Marked({ text, pattern }: { text: string; pattern: RegExp | undefined }) {
  if (!pattern) return text;
  // biome-ignore lint/suspicious/noArrayIndexKey: a piece of text has nothing but its place
  return text.split(pattern).map((piece, i) => (i % 2 ? <mark key={i}>{piece}</mark> : piece));
}

function previewOf(body: string, pattern: RegExp | undefined): string {
  const match = pattern ? body.search(pattern) : 0;
  const start = match > LEAD_LENGTH ? body.lastIndexOf(' ', match - LEAD_LENGTH) + 1 : 0;
  return (start ? '…' : '') + body.slice(start, start + PREVIEW_LENGTH);
}

interface Props {
  message: Message;
  view: MailView;
  words: string;
  isOpen: boolean;
  hasFiles: boolean;
}

// A live query keeps an unchanged document the same object, so `memo` renders only the rows that changed.
export const Row = memo(function Row({ message, view, words, isOpen, hasFiles }: Props) {
  const { _id, folder, from, to, date, body, unread, binned } = message;
  const isOutgoing = ['drafts', 'sent'].includes(binned?.from ?? folder);
  const pattern = patternOf(words);
  return (
    <li className="row" data-unread={unread}>
      <a href={linkTo(view, _id)} aria-current={isOpen}>
        <Avatar name={isOutgoing ? to || '?' : from.name} />
        {unread && <span className="visually-hidden">Unread: </span>}
        <span className="who">
          <Marked text={isOutgoing ? `To: ${to || 'nobody yet'}` : from.name} pattern={pattern} />
        </span>
        <span className="when">
          {hasFiles && <Paperclip role="img" aria-label="With attachments" />}
          {folder !== view && <span className="tag">{TITLES[folder]}</span>}
          {binned?.until ? (
            <span>
              <Countdown until={binned.until} /> left
            </span>
          ) : (
            <time dateTime={date.toISOString()}>{shortDate(date)}</time>
          )}
        </span>
        <span className="subject">
          <Marked text={subjectOf(message)} pattern={pattern} />
        </span>
        <span className="preview">
          <Marked text={previewOf(body, pattern)} pattern={pattern} />
        </span>
      </a>
      <StarButton message={message} />
    </li>
  );
});
