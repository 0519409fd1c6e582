export type ErrorCode =
  | 'INVALID_DEFINITION'
  | 'INVALID_OPTION'
  | 'INVALID_ROW'
  | 'INVALID_HANDLER'
  | 'INVALID_FILTER'
  | 'INVALID_SQL'
  | 'UNSUPPORTED_SQL'
  | 'INVALID_POSITION'
  | 'POSITION_EXPIRED'
  | 'EXPRESSION_FAILED'
  | 'FILTER_FAILED'
  | 'UNKNOWN_TOPIC'
  | 'UNKNOWN_COLUMN'
  | 'UNKNOWN_SUBSCRIPTION'
  | 'UNKNOWN_PATTERN'
  | 'UNKNOWN_COMPONENT'
  | 'BOOTSTRAPPING'
  | 'BOOTSTRAP_FAILED'
  | 'MISSING_PACKAGE'
  | 'INVALID_FILE'
  | 'INVALID_CONFIG'
  | 'POSTGRES_SETUP'
  | 'POSTGRES_FAILED'
  | 'CLUSTER_SETUP'
  | 'CLUSTER_UNAVAILABLE'
  | 'UNCONFIRMED'
  | 'LEASE_LOST'
  | 'SUPERSEDED'
  | 'UNKNOWN_FORMAT'
  | 'DELIVERY_FAILED'
  | 'LIMIT_EXCEEDED'
  | 'SOURCE_FULL'
  | 'STATE_FULL'
  | 'READ_ONLY'
  | 'TOPIC_IN_USE'
  | 'SINK_NOT_FOUND'
  | 'SINK_FULL'
  | 'SINK_CLOSED'
  | 'SCHEMA_MISMATCH'
  | 'SLOW_SUBSCRIBER'
  | 'TOO_MANY_SUBSCRIBERS'
  | 'LAGGED'
  | 'DISCONNECTED'
  | 'TIMEOUT'
  | 'STOPPED'
  | 'UNDELIVERED'
  | 'BATCH_EXPIRED'
  | 'WORKER_MODULE'
  | 'WORKER_EXITED'
  | 'NOT_CONNECTED'
  | 'CLOSED';

/** Which of these there are depends on the code. */
export interface ErrorDetails {
  readonly position?: string;
  readonly missed?: number;
  readonly undelivered?: number;
  readonly [name: string]: string | number | undefined;
}

/** Every error that Ringside raises. Branch on `code` and `details`; the message is for people. */
export class RingsideError extends Error {
  constructor(
    readonly code: ErrorCode,
    message: string,
    readonly details: ErrorDetails = {},
    options?: { cause?: unknown },
  ) {
    super(message, options);
    this.name = 'RingsideError';
  }

  /** An app can load both the ESM and the CommonJS copy of this class, and an error from a worker is a clone. */
  static override [Symbol.hasInstance](value: unknown): boolean {
    return tagOf(value) === 'Error' && (value as Error).name === 'RingsideError';
  }
}

/** The built-in class of a value. Unlike `instanceof`, it holds across realms, such as Jest's. */
export function tagOf(value: unknown): string {
  return Object.prototype.toString.call(value).slice(8, -1);
}

/** For text of any length that goes into a message. Its middle is what is left out. */
export function shortened(text: string, most = 200): string {
  return text.length > most ? `${text.slice(0, most / 2)}…${text.slice(-most / 2)}` : text;
}

/** A short form of any value, for messages. */
export function preview(value: unknown): string {
  if (typeof value === 'string') return JSON.stringify(value.length > 40 ? `${value.slice(0, 40)}…` : value);
  if (typeof value === 'bigint') return `${shortened(String(value), 40)}n`;
  if (typeof value === 'function') return 'a function';
  if (typeof value !== 'object' || value === null) return String(value);
  const tag = tagOf(value);
  return `${/^[AEIO]/.test(tag) ? 'an' : 'a'} ${tag === 'Object' || tag === 'Array' ? tag.toLowerCase() : tag}`;
}

/** Whatever was thrown, as an Error. */
export function toError(thrown: unknown): Error {
  if (thrown instanceof Error || tagOf(thrown) === 'Error') return thrown as Error;
  const { message, name } = (thrown ?? {}) as { message?: unknown; name?: unknown };
  if (typeof message === 'string') {
    const error = new Error(message, { cause: thrown });
    // A signal's reason is known by its name, and under Jest it is no Error of this realm.
    return tagOf(thrown) === 'DOMException' ? Object.assign(error, { name }) : error;
  }
  return new Error(typeof thrown === 'string' ? thrown : `${preview(thrown)} was thrown`, { cause: thrown });
}

export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | null | undefined)?.then === 'function';
}
