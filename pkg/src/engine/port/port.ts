// The kinds of message port, behind one way to listen.

// biome-ignore lint/suspicious/noExplicitAny: each host types its ports in its own way
type Any = any;

/** A `MessagePort` or `Worker` of a browser or of Node, Electron's `MessagePortMain`, or anything of their shape. */
export type Port = { postMessage(message: Any, transfer?: Any): void; start?(): void } & (
  | { addEventListener(type: Any, listener: Any): unknown; removeEventListener(type: Any, listener: Any): unknown }
  | { on(type: Any, listener: Any): unknown; off(type: Any, listener: Any): unknown }
);

/** Returns what stops it. */
export function listen(port: Port, listeners: Record<string, (event: Any) => void>): () => void {
  for (const [type, listener] of Object.entries(listeners)) {
    if ('addEventListener' in port) port.addEventListener(type, listener);
    else port.on(type, listener);
  }
  port.start?.();
  return () => {
    for (const [type, listener] of Object.entries(listeners)) {
      if ('addEventListener' in port) port.removeEventListener(type, listener);
      else port.off(type, listener);
    }
  };
}
