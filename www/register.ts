// The build adds this to every page. Service workers need HTTPS or localhost; elsewhere the site only works online.
navigator.serviceWorker
  ?.register(new URL('../service-worker.js', import.meta.url))
  .catch((error) => console.warn('This site will not work offline:', error));
