import { setTimeout as sleep } from 'node:timers/promises';
import type { Mapping } from './mapping.js';
import { quote } from './quote.js';
import type { Session, Text } from './session.js';

/** In characters. */
const CAPACITY = 64 * 2 ** 20;
const ENTRY_SIZE = 128;

/** By the index of the source's column. */
export type Values = readonly (string | undefined)[];

const sizeOf = (key: string, values: Values): number =>
  values.reduce((sum, value) => sum + (value?.length ?? 0), key.length + ENTRY_SIZE);

/**
 * The stream leaves out a value that is stored out of line if an update has not changed it. This holds such values of
 * the rows that were written last, in two generations, of which the older is dropped when the newer is full.
 */
export class LargeValues {
  private newer = new Map<string, Values>();
  private older = new Map<string, Values>();
  private size = 0;

  get(key: string): Values | undefined {
    return this.newer.get(key) ?? this.older.get(key);
  }

  set(key: string, values: Values): void {
    this.delete(key);
    // A key that was sliced from a read of the socket would keep all of that alive.
    this.newer.set(Buffer.from(key).toString(), values);
    if ((this.size += sizeOf(key, values)) < CAPACITY / 2) return;
    this.older = this.newer;
    this.newer = new Map();
    this.size = 0;
  }

  delete(key: string): void {
    const values = this.newer.get(key);
    if (values) this.size -= sizeOf(key, values);
    this.newer.delete(key);
    this.older.delete(key);
  }
}

/** `snapshot` is `xmin:xmax:running,...` in 64 bits, and `xid` has the low 32. */
function sees(snapshot: string, xid: number): boolean {
  const [, next, running] = snapshot.split(':');
  const distance = (other: string): bigint => BigInt.asIntN(32, BigInt(other) - BigInt(xid));
  return distance(next) > 0n && !running.split(',').some((other) => other !== '' && distance(other) === 0n);
}

/** Reads columns of a row as it is now, which is no earlier than transaction `xid`. Gives nothing if it is gone. */
export async function lookUp(
  session: Session,
  { sql, columns, key }: Mapping,
  keyValues: readonly unknown[],
  wanted: readonly number[],
  xid: number,
): Promise<Text[] | undefined> {
  const name = (n: number): string => quote(columns[n].theirs.name);
  const query = `SELECT pg_current_snapshot(), found.* FROM (SELECT) one LEFT JOIN (
    SELECT true, ${wanted.map(name).join(', ')} FROM ${sql}
    WHERE ${key.map((n, at) => `${name(n)} = $${at + 1}`).join(' AND ')}) found ON true`;
  // A commit is in the stream a moment before other sessions see it.
  for (; ; await sleep(10)) {
    const [[snapshot, found, ...values]] = await session.query(query, [...keyValues]);
    if (sees(String(snapshot), xid)) return found ? values : undefined;
  }
}
