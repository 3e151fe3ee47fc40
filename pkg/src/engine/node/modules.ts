// Node's modules and the native store, taken when they are first used. No bundler can follow these calls, so a server
// or Electron build needs no list of externals.

/// <reference types="node" />

interface Builtins {
  'node:fs': typeof import('node:fs');
  'node:fs/promises': typeof import('node:fs/promises');
  'node:module': typeof import('node:module');
  'node:path': typeof import('node:path');
  'node:worker_threads': typeof import('node:worker_threads');
}

export const builtin = <Name extends keyof Builtins>(name: Name) => process.getBuiltinModule(name) as Builtins[Name];

let base: string | undefined;

/** The file that packages are looked up from. A CommonJS bundle has no `import.meta`. */
export const packageBase = (): string => base ?? import.meta.url ?? __filename;

/** For a worker, whose script is no file. */
export function setPackageBase(file: string): void {
  base = file;
}

export function requirePackage<Exports>(name: string): Exports {
  try {
    return builtin('node:module').createRequire(packageBase())(name);
  } catch (error) {
    const [cause] = (error as Error).message.split('\n');
    throw new Error(`files on disk need the package ${name}, which did not load: ${cause}; run npm install ${name}`);
  }
}
