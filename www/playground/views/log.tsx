import { memo, useLayoutEffect, useRef } from 'react';
import { Button } from '../parts/controls';
import { Coloured } from '../results/value';
import type { Line, Output } from '../state/session';
import { counted } from '../units';

const MAX_CHARACTERS = 100_000;

const Entry = memo(({ line: { kind, text, source } }: { line: Line }) => {
  const shown = text.length > MAX_CHARACTERS ? `${text.slice(0, MAX_CHARACTERS)}…` : text;
  return (
    <div className={`entry ${kind}`} role={kind === 'error' ? 'alert' : undefined}>
      <span className="source" title={source === undefined ? undefined : `From line ${source}`}>
        {source}
      </span>
      <pre>{kind === 'value' ? <Coloured text={shown} /> : shown}</pre>
    </div>
  );
});

/** What a run printed, and the values of its statements. */
export function Log({
  output: { lines, droppedLines, resume, status, answer },
  took,
}: {
  output: Output;
  took?: string;
}) {
  const element = useRef<HTMLElement>(null);
  // The start of the newest entry, which may be taller than the log.
  useLayoutEffect(() => {
    const newest = element.current?.querySelectorAll<HTMLElement>('.entry')[lines.length - 1];
    if (newest && status) element.current?.scrollTo({ top: newest.offsetTop - 8 });
  }, [lines, status]);
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard scrolls it
    <section ref={element} className="log" aria-label="Output" tabIndex={0}>
      {droppedLines > 0 && <p className="aside">{counted(droppedLines, 'earlier line')} left out</p>}
      {lines.map((line) => (
        <Entry key={line.id} line={line} />
      ))}
      {!answer && (
        <p className="aside" role="status">
          {resume ? (
            <Button onClick={resume}>Run the rest</Button>
          ) : status === 'idle' ? (
            `Ended after ${took}`
          ) : (
            'Running…'
          )}
        </p>
      )}
    </section>
  );
}
