import { createHash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { RingsideError } from '../../../data/src/index.js';
import type { SourceSettings } from './options.js';
import { parsePosition, type Origin, type Place } from './place.js';
import type { Session } from './session.js';

/**
 * The first keys of two advisory locks, "ring" and "rinh" in ASCII, whose second is a hash of the slot's name. A run's main
 * session holds the one, and its replication sessions share the other. Every release must use the same, as `drop-slot` does.
 */
const [MAIN, REPLICATION] = [0x72696e67, 0x72696e68];
const POLL = 25;
/** How many polls a session that is ending by itself is given, and one that has been told to. */
const [GRACE, PATIENCE] = [8, 400];

export interface SlotState {
  readonly database: string;
  readonly confirmed: bigint;
  readonly isLost: boolean;
}

interface SlotRow {
  readonly plugin: string | null;
  readonly datoid: string | null;
  readonly database: string | null;
  readonly active_pid: number | null;
  readonly confirmed_flush_lsn: string | null;
  readonly wal_status: string | null;
  /** From Postgres 17. */
  readonly invalidation_reason?: string | null;
}

const plain = (name: string): string => name.toLowerCase().replace(/\W/g, '_').slice(0, 22);

/** A connector with no name goes by its first source, so that adding a table leaves no slot behind. */
export function slotName({ slot, name, tables }: SourceSettings, cluster: string): string {
  const connector = name ?? tables[0].source;
  const hash = createHash('sha256').update(`${cluster}\0${connector}`).digest('hex').slice(0, 8);
  return slot ?? `ringside_${plain(cluster)}_${plain(connector)}_${hash}`;
}

export async function identify(replication: Session): Promise<{ origin: Origin; end: bigint }> {
  const [[system, timeline, end]] = await replication.query('IDENTIFY_SYSTEM');
  const [[database]] = await replication.query(
    'SELECT oid FROM pg_database WHERE datname = current_database()',
  );
  return { origin: { system, timeline, database } as Origin, end: parsePosition(String(end)) };
}

/** Why a slot cannot bring every change after a place. `end` is that of the server's log. */
export function obstacle(
  place: Place,
  slot: SlotState | undefined,
  { origin, end }: { origin: Origin; end: bigint },
): string | undefined {
  if (place.origin?.system !== origin.system || place.origin.database !== origin.database)
    return 'is in another database than the one that was followed';
  if (place.origin.timeline !== origin.timeline || place.position > end)
    return 'is on a server that has been restored or has failed over';
  if (slot?.database !== origin.database) return 'is missing';
  if (slot.isLost) return 'has been invalidated, as happens past max_slot_wal_keep_size';
  // Only what is stored is ever confirmed, and a new slot starts after all that came before it.
  if (slot.confirmed > place.position)
    return 'is past the stored position, so it was created again or Redis has lost data';
  return undefined;
}

/** A cluster's slot, as one run's main session sees it. */
export class PermanentSlot {
  constructor(
    readonly name: string,
    private readonly owner: string,
    private readonly session: Session,
  ) {}

  /**
   * Ends every session of earlier runs, which a frozen or vanished replica leaves open, and gives how many there were.
   * They are listed before `prove` shows that the lease is ours, so a replica that wakes cannot end its successor's.
   */
  async take(prove: () => Promise<void>): Promise<number> {
    const { session, name } = this;
    const holders = `FROM pg_locks WHERE locktype = 'advisory' AND granted AND pid <> pg_backend_pid()
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
      AND classid IN (${MAIN}, ${REPLICATION}) AND objid = hashtext($1)::oid AND objsubid = 2`;
    const ended = new Set<unknown>();
    for (let polls = 1; ; polls++) {
      const [[locked]] = await session.query(`SELECT pg_try_advisory_lock(${MAIN}, hashtext($1))`, [name]);
      const pids = (await session.query(`SELECT pid ${holders}`, [name])).flat();
      if (locked === 't' && pids.length === 0) return ended.size;
      if (polls > PATIENCE) throw this.inUse(pids.join(', '));
      if (polls % GRACE === 0 && pids.some((pid) => !ended.has(pid))) {
        await prove();
        await session.query(`SELECT pg_terminate_backend(pid) ${holders} AND pid = ANY ($2)`, [name, pids]);
        for (const pid of pids) ended.add(pid);
      }
      await sleep(POLL);
    }
  }

  /** Lets a successor find this session. `read` must follow, which fails if one has come already. */
  async enlist(replication: Session): Promise<void> {
    await replication.query(`SELECT pg_advisory_lock_shared(${REPLICATION}, hashtext('${this.name}'))`);
  }

  /** It refuses a slot that is somebody else's. One in another database is ours only if it was followed there. */
  async read(origin: Origin, place: Place): Promise<SlotState | undefined> {
    for (let polls = 0; ; polls++, await sleep(POLL)) {
      const row = await this.session.json<SlotRow | null>(
        'SELECT (SELECT to_json(s) FROM pg_replication_slots s WHERE slot_name = $1)',
        [this.name],
      );
      if (!row) return undefined;
      const database = String(row.datoid);
      const wasFollowed = place.origin?.system === origin.system && place.origin.database === database;
      if (row.plugin !== 'pgoutput' || (database !== origin.database && !wasFollowed))
        throw new RingsideError(
          'POSTGRES_SETUP',
          `${this.owner}: replication slot "${this.name}" belongs to ${row.plugin === 'pgoutput' ? `database "${row.database}"` : 'another program'}. Give the option "slot" another name.`,
          { slot: this.name },
        );
      if (row.active_pid === null)
        return {
          database,
          confirmed: parsePosition(row.confirmed_flush_lsn ?? '0/0'),
          isLost: row.wal_status === 'lost' || !!row.invalidation_reason,
        };
      if (polls === GRACE) throw this.inUse(String(row.active_pid));
    }
  }

  private inUse(pids: string): RingsideError {
    return new RingsideError(
      'POSTGRES_FAILED',
      `${this.owner}: replication slot "${this.name}" is in use by process ${pids}. See pg_stat_activity.`,
      { slot: this.name },
    );
  }
}
