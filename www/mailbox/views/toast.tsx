import { X } from 'lucide-react';
import { useEffect, useState } from 'react';
import { announce, type Notice, notify, useNotice } from '../notices.js';
import { goTo, type View } from '../route.js';
import { IconButton } from './parts.js';

const SHOWN_MS = 8000;

export function Toast() {
  const notice = useNotice();
  // A notice stays while the pointer or the focus is on it, and an error until it is dismissed.
  const [held, hold] = useState<Notice>();
  useEffect(() => {
    if (!notice || notice.isError || notice === held) return;
    const timer = setTimeout(() => notify(undefined), SHOWN_MS);
    return () => clearTimeout(timer);
  }, [notice, held]);
  const { undo, view } = notice ?? {};

  function show(view: View) {
    notify(undefined);
    goTo(view);
  }

  return (
    <div
      className="toast-area"
      role="status"
      onPointerEnter={() => hold(notice)}
      onPointerLeave={() => hold(undefined)}
      onFocus={() => hold(notice)}
      onBlur={() => hold(undefined)}
    >
      {notice && (
        <div className="toast" data-error={notice.isError}>
          <span>{notice.text}</span>
          {undo && (
            <button type="button" className="action" onClick={() => announce(undo(), { text: 'Undone' })}>
              Undo
            </button>
          )}
          {view && (
            <button type="button" className="action" onClick={() => show(view)}>
              Show
            </button>
          )}
          <IconButton icon={X} label="Close" onClick={() => notify(undefined)} />
        </div>
      )}
    </div>
  );
}
