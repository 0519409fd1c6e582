import type { IncomingMessage } from 'node:http';
import { FILTER_RULES, type Where } from '../../core/src/index.js';
import {
  label,
  listOf,
  parseOptions,
  preview,
  RingsideError,
  tagOf,
  time,
  type Parsed,
} from '../../data/src/index.js';

/** As a method's type, it also takes a function whose parameter is one topic's row. */
type Predicate = { test(row: Record<string, unknown>): boolean }['test'];

/** What one client may see of one topic. `{}` is all of it. */
export interface Grant {
  /** The rows, as any filter. A client's own filter can only narrow them. */
  readonly where?: Exclude<Where, Predicate> | Predicate;
  readonly params?: readonly unknown[];
  /** The columns, in this order. Default: all. */
  readonly columns?: readonly string[];
  /** Epoch milliseconds, a Date or an ISO string. The subscription ends then, and the client asks again. */
  readonly expiresAt?: number | Date | string;
}

/** Who is asking for what. */
export interface Access<Credentials = unknown, Request = IncomingMessage> {
  /** As the client gave it. It may name no topic. */
  readonly topic: string;
  /** Any JSON value that the client chose to send, or none: check it before trusting its type. */
  readonly credentials: Credentials | undefined;
  /** The request that opened the connection. */
  readonly request: Request;
}

const GRANT_RULES = { ...FILTER_RULES, columns: listOf(label), expiresAt: time };

export type CheckedGrant = Parsed<typeof GRANT_RULES>;

/** Checks what the app's `owner` answered. A refusal is `undefined`. */
export function checkGrant(owner: string, answer: unknown): CheckedGrant | undefined {
  if (answer === false) return undefined;
  if (tagOf(answer) === 'Object') return parseOptions(`${owner}, its grant`, answer, GRANT_RULES);
  const message = `${owner} must give a grant or false, not ${preview(answer)}. To grant everything, give {}.`;
  throw new RingsideError('INVALID_OPTION', message);
}
