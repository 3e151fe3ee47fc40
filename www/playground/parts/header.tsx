import { ArrowUpRight, Compass, Database, Files, Gauge, Moon, SquareTerminal, Sun, Timer } from 'lucide-react';
import { useLayoutEffect } from 'react';
import { href } from '../state/route';
import { remembered, useStore } from '../state/store';
import { Button } from './controls';

export const SECTIONS = [
  { path: '', name: 'Shell', icon: SquareTerminal },
  { path: 'data', name: 'Data', icon: Database },
  { path: 'files', name: 'Files', icon: Files },
  { path: 'profiler', name: 'Profiler', icon: Timer },
  { path: 'benchmark', name: 'Benchmark', icon: Gauge },
  { path: 'tour', name: 'Tour', icon: Compass },
];

/** Empty follows the system. */
const theme = remembered<'light' | 'dark' | ''>('theme', '');

function ThemeButton() {
  const chosen = useStore(theme);
  useLayoutEffect(() => {
    document.documentElement.style.colorScheme = chosen;
  }, [chosen]);
  const system = matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light';
  const other = (chosen || system) === 'dark' ? 'light' : 'dark';
  return (
    <Button
      icon={other === 'dark' ? Moon : Sun}
      tone="quiet"
      label={`Switch to the ${other} theme`}
      onClick={() => theme.set(other === system ? '' : other)}
    />
  );
}

export function Header({ section }: { section: string }) {
  return (
    <header className="header">
      <a className="brand" href={href()}>
        <img src={document.querySelector<HTMLLinkElement>('link[rel=icon]')?.href} alt="" width="24" height="24" />
        <strong>satcheldb</strong>
        <span>playground</span>
      </a>
      <nav className="sections" aria-label="Sections">
        {SECTIONS.map(({ path, name, icon: Icon }) => (
          <a key={path} href={href(path)} aria-current={path === section ? 'page' : undefined}>
            <Icon />
            {name}
          </a>
        ))}
      </nav>
      <span className="gap" />
      <a className="button quiet" href="./mailbox/">
        Mailbox example
        <ArrowUpRight />
      </a>
      <ThemeButton />
    </header>
  );
}
