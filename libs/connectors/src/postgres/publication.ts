import { createHash } from 'node:crypto';
import { IDENTITY_COLUMNS, type Server } from './catalog.js';
import type { Mapping } from './mapping.js';
import type { SourceSettings } from './options.js';
import type { Problems } from './problems.js';
import { quote } from './quote.js';
import type { Session } from './session.js';

/** How one table is published. */
export interface Published {
  readonly name: string;
  readonly exists: boolean;
  readonly owned: boolean;
  readonly everyAction: boolean;
  readonly viaRoot: boolean;
  /** It changes when the publication's options do, or the table is taken out and put back. */
  readonly version: string;
  /** Null if the table is not in it. Before Postgres 15 it has neither field. */
  readonly entry: { readonly attnames?: readonly string[]; readonly rowfilter?: string | null } | null;
}

const prefixOf = (table: string): string =>
  `ringside_${table.toLowerCase().replace(/\W/g, '_').slice(0, 40)}_`;

/** Replicas and apps that follow one table share its publication, so there are never more of them than tables. */
function ownName({ table, sql }: Mapping): string {
  const hash = createHash('sha256').update(sql).digest('hex').slice(0, 8);
  return prefixOf(table.name) + hash;
}

export function readPublished(
  session: Session,
  { publication }: SourceSettings,
  mappings: readonly Mapping[],
): Promise<Published[]> {
  return session.json(
    `SELECT coalesce(json_agg(json_build_object('name', wanted.name, 'exists', p.oid IS NOT NULL,
       'owned', pg_has_role(p.pubowner, 'USAGE'), 'viaRoot', p.pubviaroot,
       'everyAction', p.pubinsert AND p.pubupdate AND p.pubdelete AND p.pubtruncate,
       'version', concat(p.xmin, ' ',
         (SELECT r.oid FROM pg_publication_rel r WHERE r.prpubid = p.oid AND r.prrelid = wanted.id)),
       'entry', (SELECT to_json(t) FROM pg_publication_tables t
         WHERE (t.pubname, t.schemaname, t.tablename) = (p.pubname, wanted.schema::name, wanted.relation::name))
     ) ORDER BY wanted.n), '[]')
     FROM unnest($1::text[], $2::text[], $3::text[], $4::oid[]) WITH ORDINALITY wanted (name, schema, relation, id, n)
     LEFT JOIN pg_publication p ON p.pubname = wanted.name`,
    [
      mappings.map((mapping) => publication ?? ownName(mapping)),
      mappings.map(({ table }) => table.schema),
      mappings.map(({ table }) => table.name),
      mappings.map(({ table }) => table.id),
    ],
  );
}

const create = (name: string, tables: readonly string[]): string =>
  `CREATE PUBLICATION ${quote(name)} FOR TABLE ${[...new Set(tables)].join(', ')} WITH (publish_via_partition_root = true)`;

/** Why a publication that exists would not bring every change of the table, and the statements that mend that. */
export function faultOf(published: Published, { sql, table, columns }: Mapping): string[] | undefined {
  const { name, everyAction, viaRoot, entry } = published;
  const alter = `ALTER PUBLICATION ${quote(name)}`;
  if (!everyAction)
    return ['leaves out some kinds of change', `${alter} SET (publish = 'insert, update, delete, truncate')`];
  if (table.members[0].kind === 'p' && !viaRoot)
    return [
      `does not publish the partitions of ${sql} under its name`,
      `${alter} SET (publish_via_partition_root = true)`,
    ];
  if (!entry) return [`does not have ${sql}`, `${alter} ADD TABLE ${sql}`];
  const again = [`${alter} DROP TABLE ${sql}`, `${alter} ADD TABLE ${sql}`];
  if (entry.rowfilter) return [`has a row filter on ${sql}, where the option \`where\` is needed`, ...again];
  const missing = columns.find(
    ({ theirs }) => !theirs.generated && entry.attnames?.includes(theirs.name) === false,
  );
  return missing && [`leaves out column "${missing.theirs.name}" of ${sql}`, ...again];
}

/** Gives the statements that this role is to run for our own publications. What it cannot mend is a problem. */
export function planPublications(
  { publication }: SourceSettings,
  server: Server,
  mappings: readonly Mapping[],
  published: readonly Published[],
  problems: Problems,
): string[] {
  const statements = mappings.flatMap((mapping, n) => {
    const { name, exists, owned } = published[n];
    const fault = exists ? faultOf(published[n], mapping) : ['does not exist'];
    if (!fault) return [];
    const tables = (publication === undefined ? [mapping] : mappings).map(({ sql }) => sql);
    const mend = exists ? fault.slice(1) : [create(name, tables)];
    if (publication === undefined && mapping.table.owned && (exists ? owned : server.creates)) return mend;
    const why = publication === undefined ? `, and role ${server.role} may not mend that` : '';
    problems.add(`Publication ${quote(name)} ${fault[0]}${why}.`, ...mend);
    return [];
  });
  return [...new Set(statements)];
}

/**
 * Postgres refuses updates and deletes on a published table that has no replica identity, so ours of such a table are
 * dropped. They are found by their names, since the table may have been renamed or no longer fit its source.
 */
export async function withdraw(session: Session, { publication, tables }: SourceSettings): Promise<void> {
  if (publication !== undefined) return;
  const blocking = await session.query(
    `WITH RECURSIVE family (name, id) AS (
       SELECT p.pubname, r.prrelid FROM pg_publication p JOIN pg_publication_rel r ON r.prpubid = p.oid
       WHERE p.pubname ~ ANY ($1::text[]) AND pg_has_role(p.pubowner, 'USAGE')
       UNION SELECT name, inhrelid FROM pg_inherits JOIN family ON inhparent = family.id)
     SELECT DISTINCT name FROM family JOIN pg_class m ON m.oid = family.id
     WHERE m.relkind = 'r' AND m.relreplident <> 'f' AND ${IDENTITY_COLUMNS} IS NULL`,
    [tables.map(({ table }) => `^${prefixOf(table)}[0-9a-f]{8}$`)],
  );
  for (const [name] of blocking) await session.query(`DROP PUBLICATION IF EXISTS ${quote(String(name))}`);
}
