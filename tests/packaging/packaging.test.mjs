// The packed tarball in each tool and host, with no configuration. One file, so that all share one installation.
import './cases/manifest.mjs';
import './cases/node.mjs';
import './cases/bundlers.mjs';
import './cases/browser.mjs';
import './cases/slim.mjs';
import './cases/electron.mjs';
