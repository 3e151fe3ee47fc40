// What the main process and the windows agree on.

export interface Schema {
  notes: { text: string; at: Date };
}

/** Names the message that brings a window its port. */
export const PORT_MESSAGE = 'database-port';
