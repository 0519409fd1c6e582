import type { InputOf, SourceDefinition, SourceRef } from '../../../data/src/index.js';
import type { Restart } from '../components/restart.js';
import type { ConnectorContext, DescribeContext } from './connector.js';

export interface BootstrapContext {
  /** Those of the provider's sources, in its order. */
  readonly definitions: readonly SourceDefinition[];
  /** Aborted when a source is stopped or the app closes. */
  readonly signal: AbortSignal;
  readonly matcher: ConnectorContext['matcher'];
  /** Takes the next rows, silently, and waits while views have no room. */
  readonly load: <T extends SourceRef>(source: T, rows: readonly InputOf<T>[]) => Promise<void>;
}

/**
 * Gives sources the rows that they start with, on the app's thread. Live writes wait until `run` has resolved. If it
 * rejects, what it loaded is taken back, and it is run again from the start.
 */
export interface BootstrapProvider {
  readonly sources: readonly SourceRef[];
  /** A label for logs. */
  readonly name?: string;
  readonly restart?: Restart;
  /** Defines those of its sources whose columns are only known at boot. */
  describe?(context: DescribeContext): readonly SourceDefinition[] | Promise<readonly SourceDefinition[]>;
  run(context: BootstrapContext): unknown;
}
