import { useVirtualizer } from '@tanstack/react-virtual';
import { type KeyboardEvent, memo, useRef } from 'react';
import { toExtendedJson } from 'satcheldb/shell';
import { type DocumentsProps, EditButton } from './rows';
import { Coloured } from './value';

const USUAL_HEIGHT = 300;
/** Browsers cut off an element that is much taller, so very many documents are guessed to be shorter. */
const MAX_TOTAL_HEIGHT = 12_000_000;
const MAX_CHARACTERS = 200_000;

const Text = memo(({ value }: { value: unknown }) => {
  const text = toExtendedJson(value);
  const rest = text.length > MAX_CHARACTERS ? '\n… The rest is in the tree, and in an export.' : '';
  return (
    <pre>
      <Coloured text={text.slice(0, MAX_CHARACTERS) + rest} />
    </pre>
  );
});

export function Json({ rows, fresh, onEdit }: DocumentsProps) {
  const scroller = useRef<HTMLElement>(null);
  const list = useVirtualizer({
    count: rows.length,
    getScrollElement: () => scroller.current,
    estimateSize: () => Math.min(USUAL_HEIGHT, Math.floor(MAX_TOTAL_HEIGHT / rows.length)),
    overscan: 2,
  });
  // The browser would scroll to where the end was guessed to be.
  function onKeyDown(event: KeyboardEvent) {
    if (event.key !== 'End' && event.key !== 'Home') return;
    event.preventDefault();
    list.scrollToIndex(event.key === 'End' ? rows.length - 1 : 0);
  }
  const items = list.getVirtualItems();
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard scrolls it
    <section ref={scroller} className="rows json" aria-label="Documents" tabIndex={0} onKeyDown={onKeyDown}>
      <div style={{ height: list.getTotalSize() }}>
        <div style={{ height: items[0]?.start ?? 0 }} />
        {items.map(({ index }) => (
          <div
            key={index}
            ref={list.measureElement}
            data-index={index}
            className={fresh?.has(rows[index]) ? 'document fresh' : 'document'}
          >
            <Text value={rows[index]} />
            {onEdit && <EditButton onClick={() => onEdit(rows[index])} />}
          </div>
        ))}
      </div>
    </section>
  );
}
