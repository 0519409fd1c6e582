import type { TypeName } from '../../../data/src/column-types.js';
import {
  defineSource,
  suggest,
  typeOfSpec,
  type Columns,
  type SourceDefinition,
} from '../../../data/src/index.js';
import { findSimilar, readTables, type CatalogColumn, type CatalogTable } from './catalog.js';
import type { Settings, Wanted } from './options.js';
import type { Problems } from './problems.js';
import { quote } from './quote.js';
import type { Session } from './session.js';
import { naturalType, parserOf, type Parse } from './values.js';

export interface MappedColumn {
  readonly name: string;
  readonly type: TypeName;
  readonly theirs: CatalogColumn;
  readonly parse: Parse;
}

/** A source and the table that it mirrors. */
export interface Mapping {
  readonly wanted: Wanted;
  readonly definition: SourceDefinition;
  readonly table: CatalogTable;
  /** The table's name, qualified and quoted. */
  readonly sql: string;
  readonly columns: readonly MappedColumn[];
  /** Indexes of `columns`. */
  readonly key: readonly number[];
}

export interface MappingContext {
  /** Quoted. */
  readonly role: string;
  readonly problems: Problems;
  /** For each table. Where there is none, the catalog gives it. */
  readonly definitions: readonly (SourceDefinition | undefined)[];
  /** The stream has no generated columns, so a source that follows it goes without them. */
  readonly streamed: boolean;
}

function defineFromCatalog(wanted: Wanted, table: CatalogTable, streamed: boolean): SourceDefinition {
  const renames = Object.entries(wanted.columns ?? {});
  const ours = (name: string): string => renames.find(([, theirs]) => theirs === name)?.[0] ?? name;
  const columns = table.columns.filter(({ generated }) => !generated || !streamed);
  const canBeKey = (name: string): boolean =>
    columns.some((column) => column.name === name && !/^json|\?$/.test(naturalType(column)));
  const { identity } = table.members[0];
  const candidates = typeof identity === 'object' && identity ? [identity, ...table.unique] : table.unique;
  return defineSource(wanted.source, {
    columns: Object.fromEntries(columns.map((column) => [ours(column.name), naturalType(column)])) as Columns,
    key: candidates.find((names) => names.every(canBeKey))?.map(ours),
  });
}

function mapTable(
  wanted: Wanted,
  table: CatalogTable,
  definition: SourceDefinition,
  { role, problems }: MappingContext,
): Mapping | undefined {
  const { sql } = table.members[0];
  const renames = new Map(Object.entries(wanted.columns ?? {}));
  const names = Object.keys(definition.columns);
  const source = `Source "${wanted.source}"`;
  for (const [ours, theirs] of renames) {
    if (!names.includes(ours))
      problems.add(
        `${source} has no column "${ours}" to take from "${theirs}" of ${sql}. In \`columns\`, the source's names are the keys.`,
      );
  }
  const columns = names.flatMap((name) => {
    const theirName = renames.get(name) ?? name;
    const theirs = table.columns.find((column) => column.name === theirName);
    if (!theirs) {
      const hint = suggest(
        theirName,
        table.columns.map((column) => column.name),
      );
      problems.add(
        `${source}: table ${sql} has no column "${theirName}". The option \`columns\` maps names that differ. ${hint}`,
      );
      return [];
    }
    const type = typeOfSpec(definition.columns[name]).type.name;
    const parse = parserOf(type, theirs);
    if (parse) return [{ name, type, theirs, parse }];
    problems.add(
      `${source}: column "${name}" is ${type}, which cannot hold the ${theirs.declared} of ${sql}. Declare it as '${naturalType(theirs)}'.`,
    );
    return [];
  });
  if (!table.usable)
    problems.add(
      `Role ${role} may not use schema ${table.schemaSql}.`,
      `GRANT USAGE ON SCHEMA ${table.schemaSql} TO ${role}`,
    );
  if (columns.some(({ theirs }) => !theirs.readable))
    problems.add(`Role ${role} may not read ${sql}.`, `GRANT SELECT ON ${sql} TO ${role}`);
  if (columns.length < names.length) return undefined;
  return { wanted, definition, table, sql, columns, key: definition.key.map((name) => names.indexOf(name)) };
}

/** Matches each source with its table. One that does not match is left out, and is among the problems. */
export async function mapTables(
  session: Session,
  settings: Settings,
  context: MappingContext,
): Promise<Mapping[]> {
  const mappings: Mapping[] = [];
  for (const [n, table] of (await readTables(session, settings.tables)).entries()) {
    const wanted = settings.tables[n];
    if (table) {
      const definition = context.definitions[n] ?? defineFromCatalog(wanted, table, context.streamed);
      const mapping = mapTable(wanted, table, definition, context);
      if (mapping) mappings.push(mapping);
      continue;
    }
    const similar = await findSimilar(session, wanted);
    const hint = similar
      ? `Did you mean { schema: '${similar[0]}', table: '${similar[1]}' }?`
      : 'The option `tables` names it.';
    const place = wanted.schema === undefined ? 'on the search path' : `in schema ${quote(wanted.schema)}`;
    context.problems.add(
      `Source "${wanted.source}": there is no table ${quote(wanted.table)} ${place}. ${hint}`,
    );
  }
  return mappings;
}

/** Without a unique key, two of the table's rows would be one of the source's. */
export function hasUniqueKey({ table, columns, key }: Mapping): boolean {
  const names = key.map((n) => columns[n].theirs.name);
  return table.unique.some((index) => index.every((name) => names.includes(name)));
}
