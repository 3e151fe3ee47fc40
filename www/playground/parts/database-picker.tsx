import { ChevronDown, Database } from 'lucide-react';
import { databaseNames } from '../state/databases';
import { currentDatabase, switchTo } from '../state/session';
import { useStore } from '../state/store';

/** Chooses the database that `db` is, and that the files and the profiler show. */
export function DatabasePicker() {
  const current = useStore(currentDatabase);
  const names = new Set([...(useStore(databaseNames) ?? []), current]);
  return (
    <label className="picker">
      <Database />
      <select aria-label="Current database" value={current} onChange={({ target }) => switchTo(target.value)}>
        {[...names].map((name) => (
          <option key={name}>{name}</option>
        ))}
      </select>
      <ChevronDown />
    </label>
  );
}
