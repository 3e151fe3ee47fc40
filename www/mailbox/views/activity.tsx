import { Archive, ArchiveRestore, History, Inbox, type LucideIcon, Paperclip, Send, Trash2, X } from 'lucide-react';
import { useLiveQuery } from 'satcheldb/react';
import { ACTIVITY_ENTRIES, type Activity } from '../database.js';
import { shortDate, subjectOf } from '../format.js';
import { recentActivity } from '../queries.js';
import { Failure, Placeholder } from './parts.js';

const ACTIONS: Record<Activity['action'], [LucideIcon, string]> = {
  received: [Inbox, 'Received'],
  sent: [Send, 'Sent'],
  archived: [Archive, 'Archived'],
  binned: [Trash2, 'Moved to Bin'],
  restored: [ArchiveRestore, 'Restored'],
  deleted: [X, 'Deleted for good'],
  attached: [Paperclip, 'Attached'],
};

export function ActivityLog() {
  const { data: entries, error } = useLiveQuery(recentActivity, []);
  return (
    <div className="wide-pane">
      <div className="bar">
        <h2 id="activity-title">Activity</h2>
        <span className="muted">The last {ACTIVITY_ENTRIES} changes on this device</span>
      </div>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, and holds nothing else that takes the focus */}
      <section className="scroller" aria-labelledby="activity-title" tabIndex={0}>
        {error && <Failure error={error} />}
        {entries?.length === 0 && (
          <Placeholder icon={History} title="Nothing has happened yet">
            Receive, send or delete a message. This log is a capped collection, so old entries make way for new ones.
          </Placeholder>
        )}
        <ol className="activity">
          {entries?.map((entry) => {
            const [Icon, verb] = ACTIONS[entry.action];
            return (
              <li key={String(entry._id)}>
                <Icon />
                <p>
                  <strong>{verb}</strong> {subjectOf(entry)}
                </p>
                <time className="muted" dateTime={entry.at.toISOString()}>
                  {shortDate(entry.at)}
                </time>
              </li>
            );
          })}
        </ol>
      </section>
    </div>
  );
}
