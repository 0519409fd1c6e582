import { createHash } from 'node:crypto';
import type { Server } from './catalog.js';
import type { Mapping } from './mapping.js';
import type { SourceSettings } from './options.js';
import type { Problems } from './problems.js';
import { quote, type Session } from './session.js';

/** How one table is published. */
export interface Published {
  readonly name: string;
  readonly exists: boolean;
  readonly owned: boolean;
  readonly everyAction: boolean;
  readonly viaRoot: boolean;
  /** Null if the table is not in it. Before Postgres 15 it has neither field. */
  readonly entry: { readonly attnames?: readonly string[]; readonly rowfilter?: string | null } | null;
}

/** Replicas and apps that follow one table share its publication, so there are never more of them than tables. */
function ownName({ table, sql }: Mapping): string {
  const hash = createHash('sha256').update(sql).digest('hex').slice(0, 8);
  return `ringside_${table.name.toLowerCase().replace(/\W/g, '_').slice(0, 40)}_${hash}`;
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
       'entry', (SELECT to_json(t) FROM pg_publication_tables t
         WHERE (t.pubname, t.schemaname, t.tablename) = (p.pubname, wanted.schema::name, wanted.relation::name))
     ) ORDER BY wanted.n), '[]')
     FROM unnest($1::text[], $2::text[], $3::text[]) WITH ORDINALITY wanted (name, schema, relation, n)
     LEFT JOIN pg_publication p ON p.pubname = wanted.name`,
    [
      mappings.map((mapping) => publication ?? ownName(mapping)),
      mappings.map(({ table }) => table.schema),
      mappings.map(({ table }) => table.name),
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

/** Postgres refuses updates and deletes on a published table that has no replica identity. */
export function blocksWrites({ table }: Mapping, { entry }: Published): boolean {
  return entry !== null && table.members.some(({ kind, identity }) => kind === 'r' && identity === null);
}
