import { createHash } from 'node:crypto';
import type { SourceDefinition } from '../../../data/src/index.js';
import { readServer, type Server } from './catalog.js';
import { hasUniqueKey, mapTables, type Mapping } from './mapping.js';
import type { SourceSettings } from './options.js';
import { Problems } from './problems.js';
import { faultOf, planPublications, readPublished, withdraw, type Published } from './publication.js';
import { quote } from './quote.js';
import type { Session } from './session.js';

export interface Inspection {
  readonly problems: Problems;
  readonly mappings: readonly Mapping[];
  /** One for each mapping. */
  readonly published: readonly Published[];
  /** What has to be run before the publications have every table. */
  readonly toPublish: readonly string[];
  /** It changes when rows may have changed in a way that the stream does not tell. */
  readonly fingerprint: string;
}

const KINDS: Partial<Record<string, string>> = {
  v: 'a view',
  m: 'a materialized view',
  f: 'a foreign table',
};

function countsAsStandby({ synchronous, application }: Server): boolean {
  const list = /^[^"(]*\((.*)\)\s*$/s.exec(synchronous)?.[1] ?? synchronous;
  return (list.match(/"[^"]*"|[^\s,]+/g) ?? []).some((name) =>
    ['*', application.toLowerCase()].includes(name.replaceAll('"', '').toLowerCase()),
  );
}

function checkServer(server: Server, problems: Problems): void {
  const { role, managed } = server;
  const restart = 'The server has to be restarted after that is changed.';
  if (server.walLevel !== 'logical') {
    const reason = `wal_level is "${server.walLevel}", and must be "logical".`;
    if (managed)
      problems.add(`${reason} Set rds.logical_replication to 1 in the parameter group. ${restart}`);
    else problems.add(`${reason} ${restart}`, 'ALTER SYSTEM SET wal_level = logical');
  }
  for (const [name, value] of Object.entries({
    max_replication_slots: server.slots,
    max_wal_senders: server.senders,
  }))
    if (value === 0) problems.add(`${name} is 0. ${restart}`, `ALTER SYSTEM SET ${name} = 10`);
  if (server.standby) problems.add('The server is a standby. Connect to the primary.');
  if (countsAsStandby(server))
    problems.add(
      `synchronous_standby_names is '${server.synchronous}', so Postgres could take this connection ("${server.application}") for a standby, and make commits wait for it. List only the standbys there, by name.`,
    );
  if (!server.replicates)
    problems.add(
      `Role ${role} may not replicate.`,
      managed ? `GRANT rds_replication TO ${role}` : `ALTER ROLE ${role} REPLICATION`,
    );
}

function checkKey(mapping: Mapping, problems: Problems): void {
  const { table, sql, columns, wanted } = mapping;
  const key = mapping.key.map((n) => columns[n].theirs.name);
  const source = `Source "${wanted.source}"`;
  if (key.length === 0 && table.unique.length > 0)
    return problems.add(
      `${source} has no key. It needs one that is unique in ${sql}, such as (${table.unique[0].join(', ')}), of columns that are neither nullable nor json.`,
    );
  if (key.length === 0)
    return problems.add(
      `${source}: table ${sql} has no primary key, or only a deferrable one, so its rows cannot be told apart.`,
      `ALTER TABLE ${sql} ADD COLUMN ringside_id bigint GENERATED ALWAYS AS IDENTITY ${table.members[0].identity ? 'UNIQUE' : 'PRIMARY KEY'}`,
    );
  const list = key.map(quote).join(', ');
  if (!hasUniqueKey(mapping))
    problems.add(
      `${source}: no primary key or unique index of ${sql} keeps its key (${key.join(', ')}) unique at all times.`,
      `ALTER TABLE ${sql} ADD UNIQUE (${list})`,
    );
  for (const { kind, identity, sql: member } of table.members) {
    if (kind !== 'r' || identity === 'full' || key.every((name) => identity?.includes(name))) continue;
    problems.add(
      identity
        ? `${source}: the replica identity of ${member} (${identity.join(', ')}) lacks some of its key (${key.join(', ')}).`
        : `${source}: table ${member} has no replica identity, so publishing it would make its updates fail.`,
      `ALTER TABLE ${member} REPLICA IDENTITY FULL`,
    );
  }
}

function checkTable(mapping: Mapping, all: readonly Mapping[], { role }: Server, problems: Problems): void {
  const { table, sql, columns, wanted } = mapping;
  const source = `Source "${wanted.source}"`;
  const [self, ...others] = table.members;
  for (const member of table.members) {
    const kind = KINDS[member.kind];
    if (kind)
      return problems.add(`${source}: ${member.sql} is ${kind}, whose changes Postgres does not log.`);
    if (!member.logged)
      problems.add(`${source}: table ${member.sql} is unlogged.`, `ALTER TABLE ${member.sql} SET LOGGED`);
  }
  if (self.kind === 'r' && others.length > 0)
    problems.add(
      `${source}: ${others[0].sql} inherits from ${sql}. Inheritance is not supported, though partitioning is.`,
    );
  const partition = all.find((other) => others.some(({ id }) => id === other.table.id));
  if (partition && self.kind === 'p')
    problems.add(`${source}: ${sql} and its partition ${partition.sql} need a postgresSource each.`);
  for (const { theirs } of columns)
    if (theirs.generated)
      problems.add(
        `${source}: column "${theirs.name}" of ${sql} is generated, so it is not replicated. Compute it in a view.`,
      );
  if (table.rowSecurity)
    problems.add(
      `${source}: row-level security on ${sql} would hide rows from the copy, but not from the stream.`,
      `ALTER ROLE ${role} BYPASSRLS`,
    );
  checkKey(mapping, problems);
}

function fingerprintOf(mapping: Mapping, published: Published): unknown {
  const [self, ...partitions] = mapping.table.members;
  return [
    self.id,
    // The stream tells when the table is truncated, but not when one partition is, or comes or goes.
    partitions.map(({ id, file, attached }) => [id, file, attached]),
    mapping.table.members.map(({ logged, identity }) => [logged, identity]),
    hasUniqueKey(mapping),
    mapping.columns.map(({ theirs }) => [theirs.version, theirs.labels]),
    published.version,
    published.exists && !faultOf(published, mapping),
  ];
}

/**
 * While this stays the same, the stream goes on from a source's stored rows. It is stored, so a release that computed it
 * otherwise would copy every table again.
 */
export function digestOf({ mappings, published }: Inspection, n: number): string {
  const { wanted, definition, columns } = mappings[n];
  const parts = [
    fingerprintOf(mappings[n], published[n]),
    published[n].name,
    columns.map(({ name, theirs }) => [name, definition.columns[name], theirs.name]),
    definition.key,
    wanted.where,
    wanted.params,
  ];
  const text = JSON.stringify(parts, (_, value: unknown) =>
    typeof value === 'bigint' ? `${value}n` : value,
  );
  return createHash('sha256').update(text).digest('base64url').slice(0, 11);
}

/** Reads all that following the tables depends on, and changes nothing. */
export async function inspect(
  session: Session,
  settings: SourceSettings,
  definitions: readonly (SourceDefinition | undefined)[],
): Promise<Inspection> {
  const problems = new Problems(settings.owner);
  const server = await readServer(session);
  if (server.version < 13) problems.add(`It needs Postgres 13 or later, not ${server.version}.`);
  problems.throwIfAny();
  checkServer(server, problems);
  const mappings = await mapTables(session, settings, {
    role: server.role,
    problems,
    definitions,
    streamed: true,
  });
  for (const mapping of mappings) checkTable(mapping, mappings, server, problems);
  const published = await readPublished(session, settings, mappings);
  return {
    problems,
    mappings,
    published,
    toPublish: planPublications(settings, server, mappings, published, problems),
    fingerprint: JSON.stringify(mappings.map((mapping, n) => fingerprintOf(mapping, published[n]))),
  };
}

/** The key of an advisory lock: "ringside" in ASCII. */
const LOCK = 0x72696e6773696465n;

/** Checks the setup, and only then publishes the tables. Replicas that start together take turns. */
export async function prepare(
  session: Session,
  settings: SourceSettings,
  definitions: readonly SourceDefinition[],
): Promise<Inspection> {
  await session.query(`SELECT pg_advisory_lock(${LOCK})`);
  await withdraw(session, settings);
  // Mending one fault of a publication can show the next, and it has four at most.
  for (let round = 0; ; round++) {
    const found = await inspect(session, settings, definitions);
    if (round > 4)
      found.problems.add('Its publications could not be brought up to date.', ...found.toPublish);
    found.problems.throwIfAny();
    for (const statement of found.toPublish) await session.query(statement);
    if (found.toPublish.length > 0) continue;
    await session.query(`SELECT pg_advisory_unlock(${LOCK})`);
    return found;
  }
}
