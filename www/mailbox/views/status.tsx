// Where the mail is: on this device alone, or how far it is from being on the server too.

import { CloudAlert, CloudCheck, CloudOff, HardDrive, type LucideIcon, RefreshCw } from 'lucide-react';
import { useEffect } from 'react';
import { useLiveQuery } from 'satcheldb/react';
import type { Sync, SyncStatus } from 'satcheldb/sync';
import { link } from '../database.js';
import { counted } from '../format.js';
import { announce, notify } from '../notices.js';

const STATES: Record<SyncStatus['state'], [LucideIcon, string]> = {
  idle: [CloudCheck, 'Synced'],
  syncing: [RefreshCw, 'Syncing'],
  offline: [CloudOff, 'Offline'],
  stopped: [CloudOff, 'Sync stopped'],
  unauthorized: [CloudAlert, 'Not signed in'],
  error: [CloudAlert, 'Sync failed'],
};

function detailOf({ pending, downloads, progress }: SyncStatus): string {
  if (progress?.total) return `, ${Math.floor((100 * progress.loaded) / progress.total)}%`;
  if (pending) return `, ${pending} unsent`;
  return downloads ? `, ${counted(downloads, 'file')} to come` : '';
}

/** The server has refused some writes, and they have been undone here. */
async function reportRejected(sync: Sync): Promise<void> {
  const rejected = await sync.rejected();
  if (rejected.length === 0) return;
  const text = `The server refused ${counted(rejected.length, 'change')}: ${rejected[0].message}`;
  notify({ text, isError: true, onDismiss: () => sync.dismiss(rejected.map(({ id }) => id)) });
}

export function Status() {
  const { data: status } = useLiveQuery(() => link, []);
  const rejected = status?.rejected;
  useEffect(() => {
    if (link && rejected) void announce(reportRejected(link));
  }, [rejected]);

  const [Icon, label] = link ? STATES[status?.state ?? 'syncing'] : [HardDrive, 'On this device'];
  return (
    <p className="status" title={status?.error} data-trouble={Icon === CloudAlert}>
      <Icon />
      <span>
        {label}
        {status && detailOf(status)}
      </span>
    </p>
  );
}
