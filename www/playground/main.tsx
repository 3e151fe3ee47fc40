import { createRoot } from 'react-dom/client';
import { App } from './app';
import { start } from './state/start';
import './styles/base.css';
import './styles/frame.css';
import './styles/shell.css';
import './styles/results.css';
import './styles/pictures.css';
import './styles/pages.css';

void start();
createRoot(document.getElementById('app') as HTMLElement).render(<App />);
