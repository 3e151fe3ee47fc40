// Where the mail is: on this device alone, or how far it is from being on the server too.

import { CloudAlert, CloudCheck, CloudOff, HardDrive, type LucideIcon, RefreshCw } from 'lucide-react';
import { useLiveQuery } from 'satcheldb/react';
import type { SyncStatus } from 'satcheldb/sync';
import { link } from '../database.js';
import { counted } from '../format.js';

const STATES: Record<SyncStatus['state'], [LucideIcon, string]> = {
  idle: [CloudCheck, 'Synced'],
  syncing: [RefreshCw, 'Syncing'],
  offline: [CloudOff, 'Offline'],
  stopped: [CloudOff, 'Sync stopped'],
  unauthorized: [CloudAlert, 'Not signed in'],
  outdated: [CloudAlert, 'Reload to sync'],
  error: [CloudAlert, 'Sync failed'],
};

function detailOf({ pending, downloads, progress }: SyncStatus): string {
  if (progress?.total) return `, ${Math.floor((100 * progress.loaded) / progress.total)}%`;
  if (pending) return `, ${pending} unsent`;
  return downloads ? `, ${counted(downloads, 'file')} to come` : '';
}

export function Status() {
  const { data: status } = useLiveQuery(() => link, []);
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
