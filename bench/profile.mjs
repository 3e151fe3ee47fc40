import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';

/** Writes the main thread's CPU profile during `work` to a file for DevTools, and prints where most of it went. */
export async function profiled(session, file, work) {
  await session.send('Profiler.enable');
  await session.send('Profiler.setSamplingInterval', { interval: 200 });
  await session.send('Profiler.start');
  const result = await work();
  const { profile } = await session.send('Profiler.stop');
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, JSON.stringify(profile));

  const hits = new Map();
  for (const { callFrame, hitCount = 0 } of profile.nodes) {
    const name = callFrame.functionName || '(anonymous)';
    hits.set(name, (hits.get(name) ?? 0) + hitCount);
  }
  console.error(`${file}, by own time:`);
  for (const [name, count] of [...hits].sort((a, b) => b[1] - a[1]).slice(0, 20)) {
    console.error(`${((100 * count) / profile.samples.length).toFixed(1).padStart(6)}%  ${name.slice(0, 150)}`);
  }
  return result;
}
