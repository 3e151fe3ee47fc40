/** An answer other than 200, whose message the client may read. It is no fault of the server, and is not logged. */
export class HttpError extends Error {
  constructor(
    readonly status: number,
    message: string,
    readonly headers: Record<string, string> = {},
  ) {
    super(message);
  }
}
