import { MailOpen } from 'lucide-react';
import { useEffect, useState } from 'react';
import { showsMail, useRoute } from '../route.js';
import { ActivityLog } from './activity.js';
import { ConflictList } from './conflicts.js';
import { MessageList } from './list.js';
import { OpenMessage } from './message.js';
import { Placeholder } from './parts.js';
import { Sidebar } from './sidebar.js';
import { Toast } from './toast.js';

/** `prepared` resolves once a first visit's samples are in; until then an empty folder is not called empty. */
export function App({ prepared }: { prepared: Promise<unknown> }) {
  const { view, id } = useRoute();
  const [isPrepared, setPrepared] = useState(false);
  useEffect(() => void prepared.then(() => setPrepared(true)), [prepared]);

  return (
    <div className="app" data-reading={showsMail(view) && id !== undefined}>
      <Sidebar view={view} />
      <main>
        {view === 'activity' && <ActivityLog />}
        {view === 'conflicts' && <ConflictList />}
        {showsMail(view) && (
          <>
            <MessageList key={view} view={view} openId={id} isPrepared={isPrepared} />
            <div className="message-pane">
              {id ? (
                <OpenMessage key={String(id)} view={view} id={id} />
              ) : (
                <Placeholder icon={MailOpen} title="No message is open">
                  Open this page in a second tab, and watch each follow the other.
                </Placeholder>
              )}
            </div>
          </>
        )}
      </main>
      <Toast />
    </div>
  );
}
