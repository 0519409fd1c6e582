import { createRequire } from 'node:module';
import { RingsideError } from 'nestjs-ringside/core';
import type { Client } from 'pg';

/** A connector that is copying tables leaves its slot idle, but holds this advisory lock. */
const SLOTS = `SELECT slot_name AS name, plugin, database, pg_size_pretty(pg_current_wal_lsn() - restart_lsn) AS kept,
    coalesce(active_pid, (SELECT min(pid) FROM pg_locks l WHERE locktype = 'advisory' AND l.database = datoid
      AND classid = ${0x72696e67} AND objid = hashtext(slot_name)::oid AND objsubid = 2)) AS pid
  FROM pg_replication_slots WHERE NOT temporary ORDER BY 1`;

interface Slot {
  readonly name: string;
  readonly plugin: string | null;
  readonly database: string | null;
  readonly kept: string | null;
  readonly pid: number | null;
}

/** A password with a "/", "?" or "#" in it can still parse, with a part of it as the host, which errors show. */
function isSound(text: string): boolean {
  const whole = text.replace('@/', '@localhost/');
  if (!/^postgres(ql)?:\/\//.test(text) || !URL.canParse(whole)) return false;
  const { pathname, hash, searchParams } = new URL(whole);
  return ![pathname, hash, ...searchParams.keys()].join().includes('@');
}

async function drop(client: Client, name: string): Promise<void> {
  const refuse = (reason: string): never => {
    throw new RingsideError('POSTGRES_SETUP', reason, { slot: name });
  };
  const { rows } = await client.query<Slot>(SLOTS);
  const others = rows.filter(({ plugin }) => plugin === 'pgoutput').map((slot) => slot.name);
  const { plugin, database, kept, pid } =
    rows.find((slot) => slot.name === name) ??
    refuse(`There is no replication slot "${name}". The server has ${others.join(', ') || 'none'}.`);
  if (plugin !== 'pgoutput') refuse(`Replication slot "${name}" is not one that Ringside made.`);
  if (pid !== null)
    refuse(
      `Replication slot "${name}" is in use by process ${pid}, so it was not dropped. Stop every replica that follows database "${database}" first, or it would create the slot again.`,
    );
  await client.query('SELECT pg_drop_replication_slot($1)', [name]);
  console.log(`Dropped replication slot "${name}"${kept ? `, which kept ${kept} of WAL` : ''}.`);
}

/** Removes a cluster's permanent slot. Of the optional packages it needs only `pg`. */
export async function dropSlot(name: string, url = process.env.DATABASE_URL ?? ''): Promise<void> {
  if (!isSound(url) || !/^\w{1,63}$/.test(name))
    throw new RingsideError(
      'INVALID_OPTION',
      'drop-slot takes the name of a slot, and then a URL such as postgres://user:password@host:5432/database, which can also be in DATABASE_URL. Percent-encode any "/", "?", "#" or "%" in the password.',
    );
  const pg = createRequire(import.meta.url)('pg') as { Client: typeof Client };
  let client: Client | undefined;
  try {
    client = new pg.Client({ connectionString: url, connectionTimeoutMillis: 10_000 });
    // The query that is under way fails with it.
    client.on('error', () => undefined);
    await client.connect();
    await drop(client, name);
  } catch (error) {
    if (error instanceof RingsideError) throw error;
    const { message, code } = error as Error & { code?: string };
    throw new RingsideError(
      'POSTGRES_FAILED',
      `Replication slot "${name}" was not dropped: ${message || code}.`,
    );
  } finally {
    await client?.end();
  }
}
