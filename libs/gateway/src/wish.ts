import type { Format } from '../../client/src/protocol.js';
import { accepting, flag, integer, oneOf, parseOptions, record, type Rule } from '../../data/src/index.js';
import { Refusal } from './refusal.js';

/** What a client asks of a topic. Nothing in it is trusted. */
export interface Wish {
  readonly where?: Record<string, unknown>;
  readonly position?: string;
  readonly history?: number;
  readonly ordered?: boolean;
  /** `'events'` is for a reader in this process. */
  readonly format: Format | 'events';
}

const filter: Rule<Record<string, unknown>> = (value, refuse) =>
  record(value, (reason) => refuse(`${reason} A client's filter is the object form only.`));

const WISH_RULES = {
  where: filter,
  position: accepting<string>('a string', (value) => typeof value === 'string'),
  history: integer(0),
  ordered: flag,
  format: oneOf('objects', 'arrays', 'arrow'),
};

/** A field that is `null` counts as left out. */
export function parseWish(fields: object, format: Wish['format']): Wish {
  try {
    const given = Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== null));
    return { format, ...parseOptions('The subscription', given, WISH_RULES) };
  } catch (error) {
    const isFilter = (error as { details?: { option?: string } }).details?.option === 'where';
    throw new Refusal(
      isFilter ? 'INVALID_FILTER' : 'INVALID_MESSAGE',
      (error as Error).message.slice(0, 500),
    );
  }
}
