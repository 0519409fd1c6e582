import { OffsetForm } from '../../../core/src/connectors/offset-form.js';
import { preview, tagOf } from '../../../data/src/index.js';
import { damagedOffset } from '../damaged-offset.js';
import { malformed } from './malformed.js';

/** One history of one database. Positions in another mean nothing. */
export interface Origin {
  readonly system: string;
  readonly timeline: string;
  /** Its oid. */
  readonly database: string;
}

/** How far a cluster has followed a database. It is the connector's offset. */
export interface Place {
  readonly slot: string;
  readonly origin?: Origin;
  /** The sources that are in step at `position`, each with a digest of how it follows its table. */
  readonly tables: Readonly<Record<string, string>>;
  /** A first copy had begun, and may have left rows. */
  readonly loading?: boolean;
  /** Tells one commit from others at the same place. */
  readonly mark?: string;
  /** Those sources have every transaction whose commit record starts before this. */
  readonly position: bigint;
}

const FORM = new OffsetForm('postgres', 1);

export function parsePosition(text: string): bigint {
  if (!/^[\dA-F]{1,8}\/[\dA-F]{1,8}$/i.test(text)) throw malformed('position in its log', preview(text));
  const [high, low] = text.split('/');
  return (BigInt(`0x${high}`) << 32n) | BigInt(`0x${low}`);
}

export function printPosition(position: bigint): string {
  return `${(position >> 32n).toString(16)}/${(position & 0xffffffffn).toString(16)}`.toUpperCase();
}

/** Gives the offsets of a place at any position, without spelling the rest each time. */
export function offsetsOf(place: Place): (position: bigint) => string {
  const rest = JSON.stringify({ ...place, position: undefined });
  return (position) => FORM.write(`${printPosition(position)} ${rest}`);
}

export function placeOf(owner: string, offset: string | undefined): Place | undefined {
  const body = FORM.read(owner, offset);
  if (body === undefined) return undefined;
  const space = body.indexOf(' ');
  try {
    const place = {
      ...(JSON.parse(body.slice(space)) as Place),
      position: parsePosition(body.slice(0, space)),
    };
    if (typeof place.slot === 'string' && tagOf(place.tables) === 'Object') return place;
  } catch {
    // Neither parser's error would say whose text it is.
  }
  throw damagedOffset(owner, body);
}
