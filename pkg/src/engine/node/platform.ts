// What Node adds. Only the entries under the `node` export condition import this.

import type { Files } from '../platform.js';
import { LevelDisk } from './disk.js';
import { namesIn, pathOf, removeFolder } from './level.js';

export const files: Files = { pathOf, disk: (path) => new LevelDisk(path), remove: removeFolder, list: namesIn };
