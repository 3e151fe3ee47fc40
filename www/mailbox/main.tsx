import { StrictMode } from 'react';
import { createRoot } from 'react-dom/client';
import { addSamplesOnce, removeExpiredAttachments } from './actions.js';
import { watchConflicts } from './conflicts.js';
import { db, link } from './database.js';
import { announce, reportFailure } from './notices.js';
import { App } from './views/app.js';
import './styles/base.css';
import './styles/frame.css';
import './styles/list.css';
import './styles/message.css';

db.on('error', reportFailure);
// A mailbox that syncs gets its samples from the server, which also empties its bin: see server.mjs.
const prepared = announce(link ? link.firstSync : addSamplesOnce());

if (link) {
  watchConflicts(link);
} else {
  // The bin's size changes when the TTL index removes a message.
  db.live((db) => db.collection('messages').countDocuments({ folder: 'bin' })).subscribe(() =>
    announce(removeExpiredAttachments()),
  );
}

createRoot(document.getElementById('root') as HTMLElement).render(
  <StrictMode>
    <App prepared={prepared} />
  </StrictMode>,
);
