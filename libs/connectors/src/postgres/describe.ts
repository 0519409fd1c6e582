import type { DescribeContext } from '../../../core/src/public.js';
import type { SourceDefinition, SourceRef } from '../../../data/src/index.js';
import type { Mapping } from './mapping.js';
import type { Settings } from './options.js';
import { isUnreachable } from './failure.js';
import { withSnapshot, type Session } from './session.js';

/** A wrong setup or filter fails the boot. A server that is down does so only if a source's columns have to come from it. */
export function describer(
  sources: readonly SourceRef[],
  settings: Settings,
  map: (
    session: Session,
    definitions: readonly (SourceDefinition | undefined)[],
  ) => Promise<readonly Mapping[]>,
): (context: DescribeContext) => Promise<SourceDefinition[]> {
  return async ({ definitionOf, matcher }) => {
    const known = sources.map((source) => definitionOf(source));
    let definitions: SourceDefinition[];
    try {
      const mappings = await withSnapshot(settings, undefined, (session) => map(session, known));
      definitions = mappings.map(({ definition }) => definition);
    } catch (error) {
      if (!isUnreachable(error) || !known.every((each) => each !== undefined)) throw error;
      definitions = known;
    }
    for (const [n, { where, params }] of settings.tables.entries())
      if (where !== undefined) await matcher(definitions[n], { where, params });
    return definitions.filter((_, n) => !known[n]);
  };
}
