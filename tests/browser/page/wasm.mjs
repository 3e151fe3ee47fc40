// Looks into the wasm from outside, through the way that it is instantiated.

/** Call it before the first command. Its `memory` is the newest instance's. */
export function watchWasm() {
  const watched = {
    memory: undefined,
    /** The wasm traps when it has called the host this many more times. */
    trapAfter: Number.POSITIVE_INFINITY,
  };
  const trapping =
    (call) =>
    (...args) => {
      if (watched.trapAfter-- === 0) throw new WebAssembly.RuntimeError('unreachable');
      return call(...args);
    };
  const { instantiate } = WebAssembly;
  WebAssembly.instantiate = async (module, imports) => {
    const wrapped = {};
    for (const { module: from, name, kind } of WebAssembly.Module.imports(module)) {
      wrapped[from] ??= {};
      wrapped[from][name] = kind === 'function' ? trapping(imports[from][name]) : imports[from][name];
    }
    const instance = await instantiate(module, wrapped);
    watched.memory = instance.exports.memory;
    return instance;
  };
  return watched;
}
