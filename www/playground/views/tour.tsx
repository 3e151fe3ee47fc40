import { ArrowLeft, ArrowRight, ArrowUpRight, Play, X } from 'lucide-react';
import { useEffect } from 'react';
import { Button } from '../parts/controls';
import { go, href } from '../state/route';
import { SAMPLE } from '../state/sample';
import { nextLook, run, setDraft, shell, startOver, switchTo } from '../state/session';
import { STEPS } from './tour-steps';

function Paragraph({ text }: { text: string }) {
  return <p>{text.split('`').map((part, index) => (index % 2 ? <code key={part}>{part}</code> : part))}</p>;
}

export function Tour({ number }: { number: number }) {
  const place = STEPS[number - 1] ? number : 1;
  const step = STEPS[place - 1];
  const { title, text, link } = step;
  const isLast = place === STEPS.length;

  useEffect(() => {
    startOver();
    setDraft(step.code);
    switchTo(SAMPLE);
    nextLook.set(step.look);
    document.querySelector('.shell')?.scrollTo(0, 0);
    return () => {
      nextLook.set(undefined);
      // A step's timers end with it.
      shell.interrupt();
    };
  }, [step]);

  return (
    <aside className="tour" aria-label="Tour">
      <header>
        <span>{`Step ${place} of ${STEPS.length}`}</span>
        <Button icon={X} tone="quiet" label="Leave the tour" onClick={() => go()} />
      </header>
      <progress aria-label="Progress of the tour" value={place / STEPS.length} />
      <div className="story" aria-live="polite">
        <h2>{title}</h2>
        {text.map((paragraph) => (
          <Paragraph key={paragraph} text={paragraph} />
        ))}
        {link && (
          <a href={link.href} target={link.isNewTab ? '_blank' : undefined}>
            {link.name}
            <ArrowUpRight />
          </a>
        )}
      </div>
      <footer>
        <Button
          icon={Play}
          tone="primary"
          onClick={() => {
            switchTo(SAMPLE);
            void run();
            // On a phone, the output lies below the fold.
            document.querySelector('.tour + .workbench')?.scrollIntoView({ behavior: 'smooth', block: 'nearest' });
          }}
        >
          Run this step
        </Button>
        <span className="gap" />
        <Button icon={ArrowLeft} label="Previous step" disabled={place === 1} onClick={() => go('tour', place - 1)} />
        <Button onClick={() => (isLast ? go() : go('tour', place + 1))}>
          {isLast ? 'Finish' : 'Next'}
          {!isLast && <ArrowRight />}
        </Button>
      </footer>
      <ol>
        {STEPS.map(({ title }, index) => (
          <li key={title}>
            <a href={href('tour', index + 1)} aria-current={index + 1 === place && 'step'}>
              {title}
            </a>
          </li>
        ))}
      </ol>
    </aside>
  );
}
