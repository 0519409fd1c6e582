import { setTimeout as sleep } from 'node:timers/promises';
import { RingsideError } from '../../../data/src/index.js';
import type { Mapping } from './mapping.js';
import type { Session } from './session.js';

const LOCK_NOT_AVAILABLE = '55P03';
/** In milliseconds. It is far below any usual `deadlock_timeout`. */
const PATIENCE = 50;

/** The snapshot has the file that a table had, and the function the one that it has. Locks include a view's tables. */
const REWRITTEN = `SELECT 1 FROM pg_locks l LEFT JOIN pg_class c ON c.oid = l.relation
  WHERE l.pid = pg_backend_pid() AND l.locktype = 'relation' AND (c.oid IS NULL
    OR c.relkind IN ('r', 'm') AND c.relfilenode <> 0 AND c.relfilenode <> pg_relation_filenode(c.oid))`;

/** To wait for one table while holding another could deadlock with a migration, and Postgres might end that and not us. */
async function lockAllOrNone(session: Session, mappings: readonly Mapping[]): Promise<boolean> {
  await session.query(`SAVEPOINT locking; SET LOCAL lock_timeout = ${PATIENCE}`);
  try {
    for (const { sql } of mappings) await session.query(`SELECT FROM ${sql} LIMIT 0`);
  } catch (error) {
    if (!(error instanceof RingsideError) || error.details.cause !== LOCK_NOT_AVAILABLE) throw error;
    await session.query('ROLLBACK TO locking; RELEASE locking');
    return false;
  }
  await session.query('SET LOCAL lock_timeout = 0; RELEASE locking');
  return true;
}

/**
 * A table that is truncated or rewritten looks empty to an earlier snapshot. This keeps both off every table until the
 * transaction ends, and answers whether it came in time. If not, a new snapshot is needed.
 */
export async function lockTables(session: Session, mappings: readonly Mapping[]): Promise<boolean> {
  while (!(await lockAllOrNone(session, mappings))) await sleep(PATIENCE);
  return (await session.query(REWRITTEN)).length === 0;
}
