/** Stops typed code. No `catch` in that code can hold it. */
export class Interrupted extends Error {
  override readonly name = 'Interrupted';

  constructor() {
    super('stopped on request; writes that had finished are kept');
  }
}
