/** The stream cannot keep the sources right from here on, but a new copy can. It never leaves the worker. */
export class OutOfStep extends Error {
  /** In a cluster only `sources` are copied, and those whose tables the catalog shows to be altered. Default: all. */
  constructor(
    message: string,
    readonly sources?: readonly string[],
  ) {
    super(message);
  }
}
