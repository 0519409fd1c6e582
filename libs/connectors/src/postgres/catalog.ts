import type { Wanted } from './options.js';
import type { Session } from './session.js';

export interface CatalogColumn {
  readonly name: string;
  readonly typeId: number;
  /** As in DDL. */
  readonly declared: string;
  /** The name of the type under any domains: `enum`, `array` or `other` unless it is built in. */
  readonly type: string;
  readonly modifier: number;
  /** Of an array. */
  readonly element: string | null;
  readonly delimiter: string | null;
  readonly labels: readonly string[] | null;
  readonly notNull: boolean;
  readonly generated: boolean;
  readonly readable: boolean;
  /** It changes whenever the column is altered. */
  readonly version: string;
}

/** A table, or one of its partitions or children. */
export interface Member {
  readonly id: number;
  /** Qualified and quoted. */
  readonly sql: string;
  readonly kind: string;
  readonly logged: boolean;
  /** It changes when the table is truncated or rewritten. */
  readonly file: number;
  /** It changes when a partition is attached again. */
  readonly attached: string | null;
  /** The columns that the log has of a deleted row. */
  readonly identity: 'full' | readonly string[] | null;
}

export interface CatalogTable {
  readonly id: number;
  readonly schema: string;
  readonly name: string;
  readonly schemaSql: string;
  readonly usable: boolean;
  readonly owned: boolean;
  readonly rowSecurity: boolean;
  readonly columns: readonly CatalogColumn[];
  /** The columns of each unique index that holds at all times, the primary key first. */
  readonly unique: readonly (readonly string[])[];
  /** The table itself comes first. */
  readonly members: readonly Member[];
}

const INDEX_COLUMNS = `(SELECT json_agg(a.attname ORDER BY k.n) FROM unnest(i.indkey::int2[]) WITH ORDINALITY k (attnum, n)
  JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = k.attnum WHERE k.n <= i.indnkeyatts)`;
const SOUND_INDEX =
  'i.indisunique AND i.indisvalid AND i.indimmediate AND i.indpred IS NULL AND i.indexprs IS NULL';
/** Those of the index that is the replica identity of the table `m`, or NULL. */
export const IDENTITY_COLUMNS = `(SELECT ${INDEX_COLUMNS} FROM pg_index i WHERE i.indrelid = m.oid AND ${SOUND_INDEX}
  AND CASE m.relreplident WHEN 'd' THEN i.indisprimary WHEN 'i' THEN i.indisreplident END)`;

const baseOf = (type: string, modifier: string): string => `LATERAL (
  WITH RECURSIVE chain (id, modifier) AS (
    SELECT ${type}, ${modifier} UNION ALL
    SELECT d.typbasetype, d.typtypmod FROM chain JOIN pg_type d ON d.oid = chain.id AND d.typtype = 'd')
  SELECT t.oid, t.typelem, t.typdelim, chain.modifier,
    CASE WHEN t.typtype = 'e' THEN 'enum' WHEN t.typoutput = 'array_out'::regproc THEN 'array'
      WHEN t.typnamespace = 'pg_catalog'::regnamespace THEN t.typname::text ELSE 'other' END AS name
  FROM chain JOIN pg_type t ON t.oid = chain.id AND t.typtype <> 'd')`;

// An oid is cast to int8 so that JSON has it as a number.
const TABLES = `SELECT json_agg((
  SELECT json_build_object('id', c.oid::int8, 'schema', s.nspname, 'name', c.relname,
    'schemaSql', quote_ident(s.nspname), 'usable', has_schema_privilege(s.oid, 'USAGE'),
    'owned', pg_has_role(c.relowner, 'USAGE'), 'rowSecurity', row_security_active(c.oid),
    'columns', (
      SELECT coalesce(json_agg(json_build_object('name', a.attname, 'typeId', a.atttypid::int8,
        'declared', format_type(a.atttypid, a.atttypmod), 'type', base.name, 'modifier', base.modifier,
        'element', element.name, 'delimiter', element.typdelim,
        'labels', (SELECT json_agg(enumlabel ORDER BY oid) FROM pg_enum WHERE enumtypid IN (base.oid, element.oid)),
        'notNull', a.attnotnull, 'generated', a.attgenerated <> '', 'version', a.xmin::text,
        'readable', has_column_privilege(c.oid, a.attnum, 'SELECT')) ORDER BY a.attnum), '[]')
      FROM pg_attribute a CROSS JOIN ${baseOf('a.atttypid', 'a.atttypmod')} base
      LEFT JOIN ${baseOf('base.typelem', '-1')} element ON base.name = 'array'
      WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped),
    'unique', (
      SELECT coalesce(json_agg(${INDEX_COLUMNS} ORDER BY i.indisprimary DESC, i.indisreplident DESC, i.indexrelid), '[]')
      FROM pg_index i WHERE i.indrelid = c.oid AND ${SOUND_INDEX}),
    'members', (
      WITH RECURSIVE family (id) AS (
        SELECT c.oid UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = family.id)
      SELECT json_agg(json_build_object('id', m.oid::int8, 'sql', format('%I.%I', ms.nspname, m.relname),
        'kind', m.relkind, 'logged', m.relpersistence = 'p', 'file', m.relfilenode::int8,
        'attached', (SELECT min(xmin::text) FROM pg_inherits WHERE inhrelid = m.oid),
        'identity', CASE WHEN m.relreplident = 'f' THEN '"full"'::json ELSE ${IDENTITY_COLUMNS} END
        ) ORDER BY m.oid <> c.oid, m.oid)
      FROM family JOIN pg_class m ON m.oid = family.id JOIN pg_namespace ms ON ms.oid = m.relnamespace))
  FROM pg_class c JOIN pg_namespace s ON s.oid = c.relnamespace
  WHERE c.relname = wanted.name AND c.relkind IN ('r', 'p', 'v', 'm', 'f')
    AND coalesce(s.nspname = wanted.schema, pg_table_is_visible(c.oid))
  ) ORDER BY wanted.n)
FROM unnest($1::text[], $2::text[]) WITH ORDINALITY wanted (schema, name, n)`;

/** Gives `null` for a table that does not exist. It locks none of them. */
export function readTables(session: Session, wanted: readonly Wanted[]): Promise<(CatalogTable | null)[]> {
  return session.json(TABLES, [wanted.map(({ schema }) => schema ?? null), wanted.map(({ table }) => table)]);
}

/** The schema and name of the table that was most likely meant: one in another schema or letter case, or a plural. */
export async function findSimilar(
  session: Session,
  { table }: Wanted,
): Promise<[string, string] | undefined> {
  const rows = await session.query(
    `SELECT s.nspname, c.relname FROM pg_class c JOIN pg_namespace s ON s.oid = c.relnamespace
     WHERE c.relkind IN ('r', 'p') AND rtrim(lower(translate($1, '_"', '')), 's') IN (
       rtrim(lower(translate(c.relname, '_', '')), 's'),
       rtrim(lower(translate(s.nspname || '.' || c.relname, '_', '')), 's'))
     ORDER BY 1, 2 LIMIT 1`,
    [table],
  );
  return rows.at(0) as [string, string] | undefined;
}

export interface Server {
  readonly version: number;
  readonly walLevel: string;
  readonly slots: number;
  readonly senders: number;
  readonly standby: boolean;
  /** `synchronous_standby_names`, and the name that it is matched against. */
  readonly synchronous: string;
  readonly application: string;
  /** Quoted. */
  readonly role: string;
  readonly replicates: boolean;
  /** Amazon's, where a role and a parameter group stand in for the usual commands. */
  readonly managed: boolean;
  readonly creates: boolean;
}

export function readServer(session: Session): Promise<Server> {
  return session.json(
    `SELECT json_build_object('version', current_setting('server_version_num')::int / 10000,
       'walLevel', current_setting('wal_level'), 'slots', current_setting('max_replication_slots')::int,
       'senders', current_setting('max_wal_senders')::int, 'standby', pg_is_in_recovery(),
       'synchronous', current_setting('synchronous_standby_names'), 'application', current_setting('application_name'),
       'role', quote_ident(rolname), 'managed', rds IS NOT NULL,
       'replicates', rolsuper OR rolreplication OR coalesce(pg_has_role(rds::oid, 'USAGE'), false),
       'creates', has_database_privilege(current_database(), 'CREATE'))
     FROM pg_roles, to_regrole('rds_replication') rds WHERE rolname = current_user`,
  );
}
