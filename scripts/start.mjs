// Builds the package and the site, and serves the site on loopback. Takes build's flags, and PORT from the environment.
import { buildSite, serveSite } from './site.mjs';

// A browser keeps data by origin, so a steady port finds yesterday's databases.
const USUAL_PORT = 4173;

await import('./build.mjs');
const folder = await buildSite();
const { origin } = await serveSite(folder, Number(process.env.PORT ?? USUAL_PORT)).catch((error) => {
  if (error.code !== 'EADDRINUSE' || process.env.PORT) throw error;
  console.error(`Port ${USUAL_PORT} is taken. On another port, the browser shows other databases.`);
  return serveSite(folder);
});
console.log(`The playground is at ${origin}/`);
