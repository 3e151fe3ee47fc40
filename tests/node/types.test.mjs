import { test } from 'node:test';
import { assertCompiles } from './support.mjs';

test('the published types accept and refuse what types.ts says', () => assertCompiles('tests/node'));
