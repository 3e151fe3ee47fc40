// A window: no engine and no Node, only a port and the usual API.

import { connect, type Db, type WithId } from 'satcheldb/remote';
import { PORT_MESSAGE, type Schema } from './shared.js';

const form = document.querySelector('form') as HTMLFormElement;
const input = document.querySelector('input') as HTMLInputElement;
const list = document.querySelector('ul') as HTMLUListElement;
const problem = document.querySelector('[role=alert]') as HTMLElement;

function report(error: Error): void {
  problem.textContent = error.message;
}

function show(db: Db<Schema>): void {
  const notes = db.collection('notes');

  const itemFor = ({ _id, text }: WithId<Schema['notes']>) => {
    const remove = Object.assign(document.createElement('button'), {
      textContent: 'Delete',
      ariaLabel: `Delete ${text}`,
    });
    remove.addEventListener('click', () => notes.deleteOne({ _id }).catch(report));
    const item = document.createElement('li');
    item.append(text, remove);
    return item;
  };
  notes
    .find({}, { sort: { at: -1 }, limit: 100 })
    .subscribe((rows) => list.replaceChildren(...rows.map(itemFor)), report);

  form.addEventListener('submit', (event) => {
    event.preventDefault();
    notes.insertOne({ text: input.value, at: new Date() }).then(() => form.reset(), report);
  });
  input.disabled = false;
  input.focus();
}

window.addEventListener('message', ({ source, data, ports }) => {
  // From the preload script, and not from a frame.
  if (source === window && data === PORT_MESSAGE) show(connect<Schema>(ports[0]));
});
