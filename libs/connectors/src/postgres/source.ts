import { join } from 'node:path';
import { workerSource, type WorkerConnector } from '../../../core/src/public.js';
import { label, period, type SourceRef } from '../../../data/src/index.js';
import { describer } from './describe.js';
import directory from './directory.cjs';
import { inspect } from './inspection.js';
import { readOptions, slotOption, type PostgresSourceOptions, type SourceSettings } from './options.js';
import type {} from './worker.js';

/** Keeps sources equal to Postgres tables, by logical replication on a worker thread. Nothing else may write to them. */
export function postgresSource(
  sources: SourceRef | readonly SourceRef[],
  options: PostgresSourceOptions,
): WorkerConnector {
  const read = readOptions('postgresSource', sources, options, {
    publication: label,
    maxStall: period,
    slot: slotOption,
  });
  const { name, restart, publication, slot, maxStall = 300_000 } = read.parsed;
  const settings: SourceSettings = { ...read.settings, publication, maxStall, name, slot };
  return workerSource(read.sources, {
    module: join(directory, 'worker.js'),
    data: settings,
    name,
    restart,
    exclusive: true,
    bootstraps: true,
    anchors: true,
    pipelined: true,
    describe: describer(read.sources, settings, async (session, definitions) => {
      const { problems, mappings } = await inspect(session, settings, definitions);
      problems.throwIfAny();
      return mappings;
    }),
  });
}
