// Small pieces that several views use.

import { type LucideIcon, Star, TriangleAlert } from 'lucide-react';
import { type ComponentProps, type CSSProperties, type ReactNode, useEffect, useState } from 'react';
import { mark } from '../actions.js';
import type { Message } from '../database.js';
import { subjectOf } from '../format.js';
import { announce } from '../notices.js';

export function IconButton({
  icon: Icon,
  label,
  ...rest
}: { icon: LucideIcon; label: string } & ComponentProps<'button'>) {
  return (
    <button type="button" className="icon-button" aria-label={label} title={label} {...rest}>
      <Icon />
    </button>
  );
}

export function StarButton({ message }: { message: Message }) {
  const { _id, starred } = message;
  return (
    <IconButton
      icon={Star}
      label={`Star ${subjectOf(message)}`}
      title="Star"
      className="icon-button star"
      aria-pressed={starred}
      onClick={() => announce(mark(_id, { starred: !starred }))}
    />
  );
}

export function Avatar({ name }: { name: string }) {
  const letters = [...name];
  // From green through blue to pink: yellows turn muddy in the dark.
  const hue = 150 + letters.reduce((hash, letter) => (hash * 31 + letter.charCodeAt(0)) % 211, 0);
  return (
    <span className="avatar" style={{ '--hue': hue } as CSSProperties} aria-hidden>
      {letters[0]?.toUpperCase()}
    </span>
  );
}

export function Placeholder({
  icon: Icon,
  title,
  children,
}: {
  icon: LucideIcon;
  title: string;
  children?: ReactNode;
}) {
  return (
    <div className="placeholder">
      <Icon />
      <strong>{title}</strong>
      {children && <p>{children}</p>}
    </div>
  );
}

export function Failure({ error }: { error: Error }) {
  return (
    <Placeholder icon={TriangleAlert} title="The mailbox could not be read">
      {error.message}
    </Placeholder>
  );
}

/** Minutes and seconds until a moment. */
export function Countdown({ until }: { until: Date }) {
  const [now, setNow] = useState(Date.now);
  useEffect(() => {
    const timer = setInterval(() => setNow(Date.now()), 1000);
    return () => clearInterval(timer);
  }, []);
  const seconds = Math.max(0, Math.ceil((until.getTime() - now) / 1000));
  return `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, '0')}`;
}

/** A ref for what should have the focus once it appears. */
export const takeFocus = (element: HTMLElement | null): void => element?.focus();
