// A web site on loopback, held in memory. Its port, and so its origin, stays the same until it closes.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { extname, relative, sep } from 'node:path';
import { build } from 'esbuild';
import { root } from '../../../scripts/setup.mjs';

const TYPES = { '.html': 'text/html', '.js': 'text/javascript', '.css': 'text/css', '.wasm': 'application/wasm' };
const BLANK_PAGE = '<!doctype html><title>satcheldb</title><link rel="icon" href="data:,">';

/**
 * Bundles `{ name: file or package }` into `{ '/name.js': bytes }`. `options` go to esbuild.
 * @param {Record<string, string>} entryPoints
 * @returns {Promise<Record<string, Uint8Array>>}
 */
export async function bundle(entryPoints, options = {}) {
  const common = { bundle: true, format: 'esm', write: false, outdir: root, absWorkingDir: root };
  const { outputFiles } = await build({ entryPoints, ...common, ...options });
  return Object.fromEntries(
    outputFiles.map((file) => [`/${relative(root, file.path).replace(sep, '/')}`, file.contents]),
  );
}

/**
 * Serves `{ path: content }`, with a blank page at `/` unless there is an `/index.html`.
 * A function answers its requests itself.
 * @param {Record<string, Uint8Array | string | import('node:http').RequestListener>} files
 * @returns {Promise<{ origin: string, close(): void }>}
 */
export async function serve(files, headers = {}) {
  const server = createServer((request, response) => {
    const path = request.url.split('?')[0].replace(/\/$/, '/index.html');
    const content = files[path] ?? (path === '/index.html' ? BLANK_PAGE : undefined);
    if (typeof content === 'function') return content(request, response);
    const type = TYPES[extname(path)] ?? 'text/plain';
    response.writeHead(content === undefined ? 404 : 200, { 'content-type': type, ...headers }).end(content);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    origin: `http://127.0.0.1:${server.address().port}`,
    close: () => server.close().closeAllConnections(),
  };
}
