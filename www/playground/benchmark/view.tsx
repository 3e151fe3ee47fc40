import { Play, Square } from 'lucide-react';
import { Button, Choice, Problem } from '../parts/controls';
import { messageOf } from '../state/notices';
import { Store, useStore } from '../state/store';
import { duration, number } from '../units';
import { CONTENDERS, type Durability } from './contenders';
import { JOBS, race } from './race';

interface State {
  size: number;
  durability: Durability;
  /** For each job that has ended, the milliseconds of each contender. */
  times: number[][];
  running?: AbortController;
  problem?: string;
}

const SIZES = [2000, 10_000, 50_000].map((size) => [size, number(size)] as const);
const DURABILITIES = [
  ['strict', 'Strict'],
  ['relaxed', 'Relaxed'],
] as const;
/** Browsers round their clocks, some to this. */
const CLOCK_STEP_MS = 0.1;
const EVEN = 1.15;

const state = new Store<State>({ size: 10_000, durability: 'strict', times: [] });

async function start(): Promise<void> {
  const { size, durability } = state.get();
  const running = new AbortController();
  const { signal } = running;
  state.set({ size, durability, times: [], running });
  const work = async () => {
    for await (const times of race(size, durability, signal)) state.patch({ times: [...state.get().times, times] });
  };
  try {
    // Another tab's run would use the same databases.
    await (navigator.locks?.request('satcheldb-playground-benchmark', { signal }, work) ?? work());
  } catch (error) {
    if (!signal.aborted) state.patch({ problem: messageOf(error) });
  }
  state.patch({ running: undefined });
}

function Verdict({ times }: { times: number[] }) {
  const [ours, theirs] = times.map((time) => Math.max(time, CLOCK_STEP_MS));
  const ratio = Math.max(ours, theirs) / Math.min(ours, theirs);
  if (ratio < EVEN) return <span className="tag">about even</span>;
  return (
    <span className={`tag ${ours < theirs ? 'good' : 'poor'}`}>
      {`${ratio.toFixed(ratio < 10 ? 1 : 0)}× ${ours < theirs ? 'faster' : 'slower'}`}
    </span>
  );
}

export default function BenchmarkView() {
  const { size, durability, times, running, problem } = useStore(state);
  const isDone = times.length === JOBS.length && !running;
  const disabled = Boolean(running);
  return (
    <div className="page">
      <header className="title">
        <div>
          <h1>Benchmark</h1>
          <p>satcheldb beside Dexie, in this browser, on the same orders and indexes. Shorter is better.</p>
        </div>
        <Button
          icon={running ? Square : Play}
          tone={running ? undefined : 'primary'}
          onClick={() => (running ? running.abort() : start())}
        >
          {running ? 'Stop' : 'Run the benchmark'}
        </Button>
      </header>
      <section className="card" aria-label="Times">
        <header className="settings">
          <span className="inline">
            Orders
            <Choice
              label="Orders"
              value={size}
              options={SIZES}
              disabled={disabled}
              onChange={(size) => state.patch({ size, times: [] })}
            />
          </span>
          <span className="inline">
            Durability
            <Choice
              label="Durability"
              value={durability}
              options={DURABILITIES}
              disabled={disabled}
              onChange={(durability) => state.patch({ durability, times: [] })}
            />
          </span>
          <span className="gap" />
          <span className="muted" role="status">
            {running ? 'Running; keep this tab in front' : isDone && 'Every answer was checked and is right'}
          </span>
        </header>
        <Problem>{problem}</Problem>
        <ol className="race">
          {JOBS.map(({ name, detail }, job) => (
            <li key={name} aria-busy={disabled && job === times.length}>
              <div>
                <strong>{name}</strong>
                <span className="muted">{detail}</span>
              </div>
              <div className="lanes">
                {CONTENDERS.map((contender, place) => (
                  <div key={contender.name}>
                    <span className="muted">{contender.name}</span>
                    <span className="track">
                      <span
                        className="bar"
                        style={{
                          width: times[job] ? `${(100 * times[job][place]) / (Math.max(...times[job]) || 1)}%` : 0,
                        }}
                      />
                    </span>
                    <span>{times[job] ? duration(times[job][place]) : '–'}</span>
                  </div>
                ))}
              </div>
              <div className="verdict">{times[job] && <Verdict times={times[job]} />}</div>
            </li>
          ))}
        </ol>
      </section>
      <p className="muted">
        Both get the same durability: strict waits for the disk at each commit, as satcheldb does by default, and
        relaxed does not. A read is the median of three. After the reopening, satcheldb reads from its page cache, where
        Dexie asks IndexedDB each time. Both databases are deleted afterwards.
      </p>
    </div>
  );
}
