import { createRoot } from 'react-dom/client';
import { listDatabases } from 'satcheldb';

const { databases } = await listDatabases();
createRoot(document.getElementById('app') as HTMLElement).render(<p>{databases.length} databases</p>);
