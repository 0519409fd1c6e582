/** The stream cannot keep the sources right from here on, but a new copy can. It never leaves the worker. */
export class OutOfStep extends Error {}
