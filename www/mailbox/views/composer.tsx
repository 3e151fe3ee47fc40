// A draft. Every keystroke is stored, so there is nothing to save and nothing to lose.

import { Paperclip, Send } from 'lucide-react';
import { type ChangeEvent, type SyntheticEvent, useRef, useState } from 'react';
import { attach, send } from '../actions.js';
import type { Message } from '../database.js';
import { announce } from '../notices.js';
import { goTo } from '../route.js';
import { Attachments } from './attachments.js';
import { useField } from './field.js';
import { takeFocus } from './parts.js';

export function Composer({ draft }: { draft: Message }) {
  const [to, subject, body] = [useField(draft, 'to'), useField(draft, 'subject'), useField(draft, 'body')];
  const [isReply] = useState(draft.to !== '');
  const [upload, setUpload] = useState<{ name: string; fraction: number }>();
  const picker = useRef<HTMLInputElement>(null);

  async function attachChosen({ target }: ChangeEvent<HTMLInputElement>) {
    const files = [...(target.files ?? [])];
    // So that choosing the same file again is a change too.
    target.value = '';
    for (const file of files) {
      const show = (fraction: number) => setUpload({ name: file.name, fraction });
      show(0);
      await announce(attach(draft._id, file, show));
    }
    setUpload(undefined);
  }

  function submit(event: SyntheticEvent) {
    event.preventDefault();
    const sending = send(draft._id, { to: to.value, subject: subject.value, body: body.value }).then(() =>
      goTo('sent'),
    );
    void announce(sending, { text: 'Filed under Sent. This example delivers no mail.' });
  }

  return (
    <form className="scroller composer" aria-label="Draft" onSubmit={submit}>
      <label>
        <span>To</span>
        <input
          type="text"
          inputMode="email"
          autoCapitalize="off"
          required
          {...to}
          ref={isReply ? undefined : takeFocus}
        />
      </label>
      <label>
        <span>Subject</span>
        <input type="text" {...subject} />
      </label>
      <textarea aria-label="Message" placeholder="Write your message" {...body} ref={isReply ? takeFocus : undefined} />
      <Attachments messageId={draft._id} isRemovable />
      {upload && <progress aria-label={`Storing ${upload.name}`} value={upload.fraction} />}
      <div className="actions">
        <button type="submit" className="button primary" disabled={upload !== undefined}>
          <Send /> Send
        </button>
        <button
          type="button"
          className="button"
          disabled={upload !== undefined}
          onClick={() => picker.current?.click()}
        >
          <Paperclip /> Attach
        </button>
        <input type="file" multiple hidden ref={picker} onChange={attachChosen} />
        <span className="muted">Saved as you type</span>
      </div>
    </form>
  );
}
