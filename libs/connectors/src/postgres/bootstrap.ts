import type { BootstrapProvider } from '../../../core/src/public.js';
import type { SourceDefinition, SourceRef } from '../../../data/src/index.js';
import { readServer } from './catalog.js';
import { copyTable } from './copy.js';
import { describer } from './describe.js';
import { compileMatchers } from './filters.js';
import { lockTables } from './locks.js';
import { mapTables, type Mapping } from './mapping.js';
import { readOptions, type PostgresBootstrapOptions } from './options.js';
import { Problems } from './problems.js';
import { withSnapshot, type Session } from './session.js';

/** Gives sources the rows of Postgres tables or views, all from one snapshot. It needs only the right to read them. */
export function postgresBootstrap(
  sources: SourceRef | readonly SourceRef[],
  options: PostgresBootstrapOptions,
): BootstrapProvider {
  const { settings, parsed, sources: list } = readOptions('postgresBootstrap', sources, options, {});

  async function map(
    session: Session,
    definitions: readonly (SourceDefinition | undefined)[],
  ): Promise<Mapping[]> {
    const problems = new Problems(settings.owner);
    const { role } = await readServer(session);
    const mappings = await mapTables(session, settings, { role, problems, definitions, streamed: false });
    problems.throwIfAny();
    return mappings;
  }

  return {
    sources: list,
    name: parsed.name,
    restart: parsed.restart,
    describe: describer(list, settings, map),
    async run({ definitions, signal, load, matcher }) {
      const matchers = await compileMatchers(settings, matcher);
      const copy = async (session: Session): Promise<boolean> => {
        const mappings = await map(session, definitions);
        if (!(await lockTables(session, mappings))) return false;
        for (const [n, mapping] of mappings.entries())
          await copyTable(session, mapping, {
            matches: matchers[n],
            write: (rows) => load(mapping.wanted.source, rows),
          });
        return true;
      };
      try {
        for (let copied = false; !copied;) copied = await withSnapshot(settings, signal, copy);
      } catch (error) {
        signal.throwIfAborted();
        throw error;
      }
    },
  };
}
