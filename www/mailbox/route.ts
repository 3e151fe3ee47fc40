// Where the visitor is. It lives in the address, as `#/inbox/<id>`, so that Back, reloads and new tabs work.

import { useSyncExternalStore } from 'react';
import { ObjectId } from 'satcheldb';

export const TITLES = {
  inbox: 'Inbox',
  starred: 'Starred',
  drafts: 'Drafts',
  sent: 'Sent',
  archive: 'Archive',
  bin: 'Bin',
  activity: 'Activity',
  conflicts: 'Conflicts',
};

export type View = keyof typeof TITLES;
export type MailView = Exclude<View, 'activity' | 'conflicts'>;

export const showsMail = (view: View): view is MailView => view !== 'activity' && view !== 'conflicts';

export const linkTo = (view: View, id?: ObjectId): string => (id ? `#/${view}/${id}` : `#/${view}`);
export const goTo = (view: View, id?: ObjectId): void => location.assign(linkTo(view, id));

function subscribe(onChange: () => void): () => void {
  addEventListener('hashchange', onChange);
  return () => removeEventListener('hashchange', onChange);
}

export function useRoute(): { view: View; id: ObjectId | undefined } {
  const [, view, id] = useSyncExternalStore(subscribe, () => location.hash).split('/');
  return {
    view: Object.hasOwn(TITLES, view) ? (view as View) : 'inbox',
    id: id && ObjectId.isValid(id) ? new ObjectId(id) : undefined,
  };
}
