// Builds the static site from www/, around the package in pkg/dist, and serves it.
//
// Each www/<name>/index.html is a page: the playground goes to the site's root and the others to <name>/. A page names
// its sources (`<script type="module" src="main.tsx">`, `<link href="style.css">`), and the build puts the bundles in
// their place. All URLs are relative, so the site works in any folder of any host.
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createRequire } from 'node:module';
import { dirname, join, posix, relative, sep } from 'node:path';
import { npmPackages, root } from './setup.mjs';

const www = join(root, 'www');
const SOURCE_ATTRIBUTE = /\b(src|href)="([\w./-]+\.(?:tsx?|css|svg|png))"/g;
const REGISTER = 'register.ts';

/** Takes `satcheldb` and its entries from this checkout, through its `exports`, as an app would. */
const thisPackage = {
  name: 'satcheldb',
  setup(build) {
    build.onResolve({ filter: /^satcheldb($|\/)/ }, ({ path, kind, resolveDir }) =>
      resolveDir === root ? undefined : build.resolve(path, { kind, resolveDir: root }),
    );
  },
};

const pageNames = () => readdirSync(www).filter((name) => name !== 'dist' && existsSync(join(www, name, 'index.html')));

/**
 * The site as `{ '/path': content }`.
 * @param {string[]} names The folders of www/ to include.
 * @returns {Promise<Record<string, Uint8Array | string>>}
 */
export async function siteFiles(names = pageNames()) {
  npmPackages('www');
  const { build } = await import('esbuild');
  const pages = names.map((name) => ({ name, html: readFileSync(join(www, name, 'index.html'), 'utf8') }));
  const sources = pages.flatMap(({ name, html }) =>
    [...html.matchAll(SOURCE_ATTRIBUTE)].map(([, , source]) => posix.join(name, source)),
  );
  const { outputFiles, metafile } = await build({
    absWorkingDir: www,
    entryPoints: [...new Set([REGISTER, ...sources])],
    outdir: 'assets',
    entryNames: '[name]-[hash]',
    bundle: true,
    splitting: true,
    format: 'esm',
    target: 'es2022',
    minify: true,
    loader: { '.svg': 'copy', '.png': 'copy', '.woff2': 'file' },
    // Found from www/, so that satcheldb/react and the pages share one React.
    alias: { react: 'react' },
    plugins: [thisPackage],
    metafile: true,
    write: false,
  });

  const files = Object.fromEntries(
    outputFiles.map((file) => [`/${relative(www, file.path).replaceAll(sep, '/')}`, file.contents]),
  );
  const outputs = Object.entries(metafile.outputs);
  const outputOf = (source) =>
    outputs.find(([, { entryPoint, inputs }]) => (entryPoint ?? Object.keys(inputs).join()) === source);

  for (const { name, html } of pages) {
    const [folder, toRoot] = name === 'playground' ? ['', './'] : [`/${name}`, '../'];
    const added = [`<script type="module" src="${toRoot}${outputOf(REGISTER)[0]}"></script>`];
    const linked = html.replace(SOURCE_ATTRIBUTE, (_, attribute, source) => {
      const [path, { cssBundle }] = outputOf(posix.join(name, source));
      if (cssBundle) added.push(`<link rel="stylesheet" href="${toRoot}${cssBundle}">`);
      return `${attribute}="${toRoot}${path}"`;
    });
    files[`${folder}/index.html`] = linked.replace('</head>', `${added.join('')}</head>`);
  }

  const hash = createHash('sha256');
  for (const content of Object.values(files)) hash.update(content);
  const site = { version: hash.digest('hex').slice(0, 16), files: Object.keys(files).map((path) => path.slice(1)) };
  const worker = readFileSync(join(www, 'service-worker.js'), 'utf8');
  return { ...files, '/service-worker.js': `const SITE = ${JSON.stringify(site)};\n${worker}` };
}

/**
 * Writes the site to a folder, in place of what was there, and returns the folder.
 * @param {{ folder?: string, names?: string[] }} options
 */
export async function buildSite({ folder = join(www, 'dist'), names } = {}) {
  const files = await siteFiles(names);
  rmSync(folder, { recursive: true, force: true });
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), content);
  }
  return folder;
}

/**
 * A request handler for a built site.
 * @param {string} folder
 * @returns {import('node:http').RequestListener}
 */
export const siteHandler = (folder) =>
  createRequire(join(www, 'package.json'))('sirv')(folder, { dev: true, etag: true });

/**
 * Serves a built site on loopback; port 0 takes a free one.
 * @param {string} folder
 * @returns {Promise<{ origin: string, close(): void }>}
 */
export async function serveSite(folder, port = 0) {
  const server = createServer(siteHandler(folder));
  await once(server.listen(port, '127.0.0.1'), 'listening');
  return { origin: `http://127.0.0.1:${server.address().port}`, close: () => server.close().closeAllConnections() };
}
