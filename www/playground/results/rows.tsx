// A list of any length, of which only the rows in sight are in the page. The keyboard moves through all of them.

import { useVirtualizer } from '@tanstack/react-virtual';
import { Pencil } from 'lucide-react';
import { type ComponentProps, type KeyboardEvent, type ReactNode, useEffect, useId, useRef, useState } from 'react';
import { Button } from '../parts/controls';

export interface DocumentsProps {
  rows: readonly unknown[];
  /** Those that have just come or changed. */
  fresh?: ReadonlySet<unknown>;
  /** Keeps the last row in sight, unless the user has scrolled away. */
  isEndless?: boolean;
  onEdit?: (row: unknown) => void;
}

interface RowsProps {
  role: 'tree' | 'grid';
  count: number;
  header?: ReactNode;
  isEndless?: boolean;
  /** Gets the attributes that place the row. */
  row(index: number, attributes: ComponentProps<'div'>): ReactNode;
  /** Takes any other key. It gives the row to go to, or undefined if the key means nothing. */
  onKey(key: string, index: number): number | undefined;
}

const ROW_HEIGHT = matchMedia('(pointer: coarse)').matches ? 36 : 28;
const HEADER_HEIGHT = 32;

export function Rows({ role, count, header, isEndless, row, onKey }: RowsProps) {
  const id = useId();
  const scroller = useRef<HTMLDivElement>(null);
  const isAtEnd = useRef(true);
  const [chosen, setChosen] = useState(0);
  const active = Math.min(chosen, count - 1);
  const list = useVirtualizer({
    count,
    getScrollElement: () => scroller.current,
    estimateSize: () => ROW_HEIGHT,
    overscan: 8,
    paddingStart: header ? HEADER_HEIGHT : 0,
    scrollPaddingStart: header ? HEADER_HEIGHT : 0,
  });
  useEffect(() => {
    if (isEndless && isAtEnd.current) list.scrollToIndex(count - 1);
  }, [isEndless, count, list]);

  function onKeyDown(event: KeyboardEvent) {
    if (event.target !== scroller.current || event.altKey || event.metaKey) return;
    const page = Math.floor(event.currentTarget.clientHeight / ROW_HEIGHT) - 1;
    const moves: Record<string, number> = {
      ArrowDown: 1,
      ArrowUp: -1,
      PageDown: page,
      PageUp: -page,
      Home: -count,
      End: count,
    };
    const target = event.key in moves ? active + moves[event.key] : onKey(event.key, active);
    if (target === undefined) return;
    event.preventDefault();
    const index = Math.max(0, Math.min(count - 1, target));
    setChosen(index);
    list.scrollToIndex(index);
  }

  const items = list.getVirtualItems();
  const attributes: ComponentProps<'div'> = {
    role,
    tabIndex: 0,
    'aria-label': 'Documents',
    'aria-rowcount': role === 'grid' ? count + 1 : undefined,
    'aria-activedescendant': items.some(({ index }) => index === active) ? id + active : undefined,
    onKeyDown,
    onScroll({ currentTarget: { scrollTop, clientHeight, scrollHeight } }) {
      isAtEnd.current = scrollTop + clientHeight > scrollHeight - 2 * ROW_HEIGHT;
    },
  };
  return (
    <div ref={scroller} className={`rows ${role}`} {...attributes}>
      <div className="rows-content" style={{ height: list.getTotalSize() }}>
        {header}
        <div style={{ height: (items[0]?.start ?? 0) - (header && items[0] ? HEADER_HEIGHT : 0) }} />
        {items.map(({ index }) =>
          row(index, {
            id: id + index,
            'aria-selected': index === active,
            style: { height: ROW_HEIGHT },
            onMouseDown: () => setChosen(index),
          }),
        )}
      </div>
    </div>
  );
}

/** In a list the key is Enter, so the button is no stop for Tab. */
export function EditButton({ onClick, tabIndex = -1 }: { onClick(): void; tabIndex?: number }) {
  return (
    <span className="edit">
      <Button
        icon={Pencil}
        tone="quiet"
        label="Edit document"
        tabIndex={tabIndex}
        onClick={(event) => {
          event.stopPropagation();
          onClick();
        }}
      />
    </span>
  );
}
