// Keeps the whole site for use offline. The build fills in SITE: `{ version, files }`.
//
// Every file but a page has a hash in its name, so a page decides which version runs and two versions never mix.
// Pages come from the network when it answers, and all else from the cache.

const PREFIX = `site ${registration.scope} `;
const CACHE = PREFIX + SITE.version;
const PATIENCE_MS = 3000;

const absolute = (file) => new URL(file, registration.scope).href;
const pages = new Set(SITE.files.filter((file) => file.endsWith('.html')).map(absolute));

async function install() {
  const cache = await caches.open(CACHE);
  await cache.addAll(SITE.files.map((file) => new Request(absolute(file), { cache: 'no-cache' })));
  await skipWaiting();
}

async function activate() {
  const others = (await caches.keys()).filter((name) => name.startsWith(PREFIX) && name !== CACHE);
  // The version before this one stays, for tabs that still run it and have yet to load a part.
  await Promise.all(others.slice(0, -1).map((name) => caches.delete(name)));
  await clients.claim();
}

/** @param {Request} request @param {string} url */
async function page(request, url) {
  const network = fetch(request);
  const timeout = new Promise((resolve) => setTimeout(resolve, PATIENCE_MS));
  const fresh = await Promise.race([network, timeout]).catch(() => undefined);
  if (fresh?.ok) return fresh;
  const kept = await caches.match(url, { cacheName: CACHE });
  // Some hosts redirect index.html to its folder, and a browser will not navigate to a response that was redirected.
  return kept ? new Response(kept.body, kept) : network;
}

addEventListener('install', (event) => event.waitUntil(install()));
addEventListener('activate', (event) => event.waitUntil(activate()));
addEventListener('fetch', (event) => {
  const { request } = event;
  if (request.method !== 'GET') return;
  const url = request.url.replace(/[?#].*/, '').replace(/\/$/, '/index.html');
  if (pages.has(url)) event.respondWith(page(request, url));
  else if (url.startsWith(absolute('assets/')))
    event.respondWith(caches.match(url, { ignoreVary: true }).then((kept) => kept ?? fetch(request)));
});
