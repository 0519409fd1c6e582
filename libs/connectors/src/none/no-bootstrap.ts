import type { BootstrapProvider } from '../../../core/src/public.js';
import { parseOptions, type SourceRef } from '../../../data/src/index.js';
import { callOf, FEEDER_RULES, type FeederOptions } from '../../../core/src/connectors/feeder-options.js';

/** The sources start empty, also where their connector would copy the rows that exist. */
export function noBootstrap(
  sources: SourceRef | readonly SourceRef[],
  options?: FeederOptions,
): BootstrapProvider {
  const given = parseOptions(callOf('noBootstrap', sources), options, FEEDER_RULES);
  // A connector copies only the sources that have no provider, so having one is all that it takes.
  return { ...given, sources: [sources].flat(), run: () => undefined };
}
