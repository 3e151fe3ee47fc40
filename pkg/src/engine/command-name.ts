/** Whether an encoded command has this name, which must be ASCII. */
export function isCommand(command: Uint8Array, name: string): boolean {
  // After the length of the document and the type of its first field.
  const start = 5;
  for (let i = 0; i < name.length; i++) if (command[start + i] !== name.charCodeAt(i)) return false;
  return command[start + name.length] === 0;
}
