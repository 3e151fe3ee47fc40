import {
  Archive,
  FilePen,
  History,
  Inbox,
  type LucideIcon,
  Mail,
  Send,
  SquarePen,
  Star,
  Trash2,
  TriangleAlert,
} from 'lucide-react';
import { useEffect } from 'react';
import { useLiveQuery } from 'satcheldb/react';
import { startDraft } from '../actions.js';
import { useConflicts } from '../conflicts.js';
import { announce } from '../notices.js';
import { badges } from '../queries.js';
import { goTo, linkTo, TITLES, type View } from '../route.js';
import { Status } from './status.js';

export const ICONS: Record<View, LucideIcon> = {
  inbox: Inbox,
  starred: Star,
  drafts: FilePen,
  sent: Send,
  archive: Archive,
  bin: Trash2,
  activity: History,
  conflicts: TriangleAlert,
};

// On a phone the folders are a strip that scrolls sideways.
const reveal = (link: HTMLElement | null): void => void link?.scrollIntoView({ block: 'nearest', inline: 'nearest' });

export function Sidebar({ view }: { view: View }) {
  const counts: Partial<Record<View, number>> = {
    ...useLiveQuery(() => badges, []).data,
    conflicts: useConflicts().length,
  };
  const views = (Object.keys(TITLES) as View[]).filter(
    (name) => name !== 'conflicts' || name === view || counts.conflicts,
  );
  const title = `${TITLES[view]}${view === 'inbox' && counts.inbox ? ` (${counts.inbox})` : ''} · Mailbox`;
  useEffect(() => {
    document.title = title;
  }, [title]);

  return (
    <header className="sidebar">
      <h1>
        <Mail className="logo" />
        Mailbox
      </h1>
      <button
        type="button"
        className="button primary compose"
        onClick={() => announce(startDraft().then((id) => goTo('drafts', id)))}
      >
        <SquarePen /> Compose
      </button>
      <nav aria-label="Folders">
        {views.map((name) => {
          const Icon = ICONS[name];
          const isCurrent = name === view;
          return (
            <a key={name} href={linkTo(name)} aria-current={isCurrent && 'page'} ref={isCurrent ? reveal : undefined}>
              <Icon />
              {TITLES[name]}
              {Boolean(counts[name]) && (
                <span className="count">
                  {counts[name]}
                  {name === 'inbox' && <span className="visually-hidden"> unread</span>}
                </span>
              )}
            </a>
          );
        })}
      </nav>
      <Status />
      <p className="credit">
        An example of <a href="../">satcheldb</a>
      </p>
    </header>
  );
}
