// satcheldb/shell: MongoDB's shell. It is the only entry that runs typed code, and so needs 'unsafe-eval' under a CSP.

export type { Completion, Completions } from './complete.js';
export { Cursor, type Origin } from './cursor.js';
export { ShellError } from './error.js';
export { type FormatOptions, format, literal, tojson } from './format.js';
export { Interrupted } from './interrupted.js';
export { isUnfinished } from './parse.js';
export { errorAt, Shell, type ShellOptions, type Step } from './shell.js';
export { isPlain, mapLeaves, toExtendedJson } from './values.js';
