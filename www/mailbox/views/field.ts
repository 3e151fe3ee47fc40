// A text field of a draft, which stores every keystroke and follows what other tabs and devices write.

import { type ChangeEvent, useEffect, useRef, useState } from 'react';
import { type DraftFields, editDraft } from '../actions.js';
import { type Message, messages } from '../database.js';
import { announce, notify } from '../notices.js';

/** Stores `text`, which the user made from `shown`. */
async function save({ _id }: Message, name: keyof DraftFields, shown: string, text: string): Promise<void> {
  const before = await editDraft(_id, { [name]: text });
  if (!before || before[name] === shown) return;
  // Other text was stored a moment before this keystroke, and had not reached the screen. Sync counts it as seen.
  const undo = () => editDraft(_id, { [name]: before[name] });
  notify({ text: 'You typed over text that had just arrived.', isError: true, undo });
}

/** The props of the field. */
export function useField(draft: Message, name: keyof DraftFields) {
  const [value, setValue] = useState(draft[name]);
  const keystrokes = useRef(0);
  const saved = useRef<Promise<unknown>>(undefined);

  // A live result may be a keystroke behind the field. So it is only the signal to read again, after the last write.
  async function follow() {
    const typed = keystrokes.current;
    await saved.current;
    const stored = await messages.findOne({ _id: draft._id });
    if (stored && typed === keystrokes.current) setValue(stored[name]);
  }
  // biome-ignore lint/correctness/useExhaustiveDependencies: it runs for each version of the draft
  useEffect(() => void announce(follow()), [draft]);

  return {
    value,
    onChange({ target }: ChangeEvent<HTMLInputElement | HTMLTextAreaElement>) {
      keystrokes.current++;
      setValue(target.value);
      saved.current = announce(save(draft, name, value, target.value));
    },
  };
}
