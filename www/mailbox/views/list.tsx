// A folder's messages, or what a search finds.

import { MailPlus, Search, SearchX } from 'lucide-react';
import { useEffect, useRef, useState } from 'react';
import type { ObjectId } from 'satcheldb';
import { useLiveQuery } from 'satcheldb/react';
import { deleteForGood, receive } from '../actions.js';
import { BIN_MINUTES } from '../bin.js';
import { counted } from '../format.js';
import { announce } from '../notices.js';
import { listing } from '../queries.js';
import { type MailView, TITLES } from '../route.js';
import { Failure, Placeholder } from './parts.js';
import { Row } from './row.js';
import { ICONS } from './sidebar.js';

const PAGE = 40;

const WHEN_EMPTY: Record<MailView, string> = {
  inbox: 'Receive brings in another sample message.',
  starred: 'Star a message to keep it close at hand.',
  drafts: 'A message is saved here as you write it.',
  sent: 'Mail that you send is filed here. It goes to no real address.',
  archive: 'Archive a message to take it out of the inbox.',
  bin: `Deleted mail waits here for ${BIN_MINUTES} minutes.`,
};

/** When a message closes, the focus goes back to its row, or to the heading if the row has gone. */
function useReturnedFocus(openId: string | undefined) {
  const section = useRef<HTMLElement>(null);
  const wasOpen = useRef(openId);
  useEffect(() => {
    if (wasOpen.current && !openId && document.activeElement === document.body) {
      const find = (selector: string) => section.current?.querySelector<HTMLElement>(selector);
      (find(`[href$="${wasOpen.current}"]`) ?? find('h2'))?.focus();
    }
    wasOpen.current = openId;
  }, [openId]);
  return section;
}

interface Props {
  view: MailView;
  openId: ObjectId | undefined;
  isPrepared: boolean;
}

export function MessageList({ view, openId, isPrepared }: Props) {
  const [text, setText] = useState('');
  const [limit, setLimit] = useState(PAGE);
  const words = text.trim();
  const { data, error } = useLiveQuery(() => listing(view, words, limit), [view, words, limit], { keepPrevious: true });
  const section = useReturnedFocus(openId?.toString());
  const scroller = useRef<HTMLDivElement>(null);
  const searchLabel = view === 'bin' ? 'Search the bin' : 'Search all mail';
  const isEmpty = data?.rows.length === 0;

  function search(text: string) {
    setText(text);
    setLimit(PAGE);
    scroller.current?.scrollTo(0, 0);
  }

  return (
    <section className="list-pane" aria-labelledby="list-title" ref={section}>
      <div className="bar">
        <h2 id="list-title" tabIndex={-1}>
          {data?.words ? 'Search' : TITLES[view]}
        </h2>
        <span className="muted" role="status">
          {data?.words && `${data.hasMore ? 'More than ' : ''}${counted(data.rows.length, 'match', 'matches')}`}
        </span>
        {view === 'inbox' && !words && (
          <button type="button" className="button" title="Receive a sample message" onClick={() => announce(receive())}>
            <MailPlus /> Receive
          </button>
        )}
        {view === 'bin' && !words && data && !isEmpty && (
          <button type="button" className="button" onClick={() => announce(deleteForGood(), { text: 'Bin emptied' })}>
            Empty now
          </button>
        )}
      </div>
      <search className="search">
        <Search />
        <input
          type="search"
          aria-label={searchLabel}
          placeholder={searchLabel}
          value={text}
          onChange={(event) => search(event.target.value)}
        />
      </search>
      <div className="scroller" ref={scroller}>
        {error && <Failure error={error} />}
        {isEmpty && data.words && (
          <Placeholder icon={SearchX} title="Nothing matches">
            Try fewer words, or only the start of one.
          </Placeholder>
        )}
        {isEmpty && !data.words && isPrepared && (
          <Placeholder icon={ICONS[view]} title="Nothing here">
            {WHEN_EMPTY[view]}
          </Placeholder>
        )}
        {data && !isEmpty && (
          <ul className="rows" aria-label="Messages">
            {data.rows.map((message) => (
              <Row
                key={String(message._id)}
                message={message}
                view={view}
                words={data.words}
                isOpen={message._id.equals(openId)}
                hasFiles={data.withFiles.includes(String(message._id))}
              />
            ))}
          </ul>
        )}
        {data?.hasMore && (
          <button type="button" className="button more" onClick={() => setLimit(limit + PAGE)}>
            Show more
          </button>
        )}
      </div>
    </section>
  );
}
