import { lazy, Suspense, useEffect } from 'react';
import { DropZone } from './parts/drop-zone';
import { Fence } from './parts/fence';
import { Header, SECTIONS } from './parts/header';
import { Notices } from './parts/notices';
import { Sidebar } from './parts/sidebar';
import { href, route } from './state/route';
import { useStore } from './state/store';
import { CollectionView } from './views/collection';
import { DatabasesView } from './views/data';
import { FilesView } from './views/files';
import { Importer, offer } from './views/importer';
import { ProfilerView } from './views/profiler';
import { ShellView } from './views/shell';
import { upload } from './views/uploads';

const BenchmarkView = lazy(() => import('./benchmark/view'));

export function App() {
  const [first = '', ...rest] = useStore(route);
  const { path: section, name } = SECTIONS.find(({ path }) => path === first) ?? SECTIONS[0];
  const collection = section === 'data' ? rest[1] : undefined;
  useEffect(() => {
    document.title = `${section ? `${collection ?? name} · ` : ''}satcheldb playground`;
  }, [section, name, collection]);

  return (
    <>
      <button type="button" className="button skip" onClick={() => document.querySelector('main')?.focus()}>
        Skip to the content
      </button>
      <Header section={section} />
      <Sidebar />
      <main tabIndex={-1}>
        {/* It stays, so that a result is still there after a look at another view. */}
        <ShellView
          isHidden={section !== '' && section !== 'tour'}
          step={section === 'tour' ? Number(rest[0] ?? 1) : undefined}
        />
        <Fence key={section}>
          {section === 'data' &&
            (collection ? (
              <CollectionView key={href(rest[0], collection)} db={rest[0]} name={collection} tab={rest[2]} />
            ) : (
              <DatabasesView />
            ))}
          {section === 'files' && <FilesView />}
          {section === 'profiler' && <ProfilerView />}
          <Suspense>{section === 'benchmark' && <BenchmarkView />}</Suspense>
        </Fence>
      </main>
      {section === 'files' ? (
        <DropZone hint="Drop files to store them" onFiles={upload} />
      ) : (
        <DropZone hint="Drop JSON, CSV, BSON or a dump to import it" onFiles={offer} />
      )}
      <Importer />
      <Notices />
    </>
  );
}
