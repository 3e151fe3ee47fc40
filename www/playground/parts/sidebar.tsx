import { ChevronRight, Database, Lock, Repeat, Table2 } from 'lucide-react';
import { databaseNames, useCollections } from '../state/databases';
import { href, route } from '../state/route';
import { currentDatabase } from '../state/session';
import { useStore } from '../state/store';
import { compact } from '../units';
import { StorageMeter } from './storage';

function Branch({ name }: { name: string }) {
  const { data: collections, error } = useCollections(name);
  const [section, openDatabase, openCollection] = useStore(route);
  const isCurrent = useStore(currentDatabase) === name;
  // As in MongoDB, a database without collections is not there.
  if (!error && !collections?.length && !isCurrent) return null;
  return (
    <details open>
      <summary title={error?.message}>
        <ChevronRight className="twist" />
        {error ? <Lock /> : <Database />}
        <span className="clip">{name}</span>
        {isCurrent && <span className="tag">db</span>}
      </summary>
      <ul>
        {collections?.map((collection) => (
          <li key={collection.name}>
            <a
              href={href('data', name, collection.name)}
              aria-current={section === 'data' && openDatabase === name && openCollection === collection.name && 'page'}
            >
              {collection.capped ? <Repeat /> : <Table2 />}
              <span className="clip">{collection.name}</span>
              <span className="count">{compact(collection.count)}</span>
            </a>
          </li>
        ))}
        {collections?.length === 0 && <li className="none">No collections yet</li>}
      </ul>
    </details>
  );
}

export function Sidebar() {
  const names = useStore(databaseNames);
  return (
    <aside className="sidebar" aria-label="Databases">
      <nav aria-label="Collections">
        <h2>Databases</h2>
        {names?.map((name) => (
          <Branch key={name} name={name} />
        ))}
      </nav>
      <StorageMeter />
    </aside>
  );
}
