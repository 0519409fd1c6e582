import {
  anything,
  callback,
  flag,
  accepting,
  label,
  parseOptions,
  RingsideError,
  topicName,
  type InputOf,
  type KeyOf,
  type RowOf,
  type Rule,
  type EventType,
  type SourceDefinition,
  type SourceRef,
  type TopicRef,
} from '../../../data/src/index.js';
import type { ChangeType, Channel, ItemOf, SubscribeOptions } from '../../../delivery/src/index.js';
import { restart, type Restart } from '../components/restart.js';
import type { Source } from '../write/source.js';

/** Collects the writes of one commit. Each is checked and copied as it is made. */
export interface Transaction {
  push<T extends SourceRef>(source: T, rows: InputOf<T> | readonly InputOf<T>[]): void;
  delete<T extends SourceRef>(source: T, keys: KeyOf<T> | readonly KeyOf<T>[]): void;
  advanceWatermark(source: SourceRef, time: number | Date | string): void;
  /** Leaves a keyed source with only the rows that are pushed after this call. Subscribers get just the difference. */
  clear(source: SourceRef): void;
  /** Gives the whole commit metadata, as a write's option of that name does. The last call counts. */
  setMetadata(metadata: object): void;
}

/** What a running connector can do. Its writes wait for room for as long as it takes. */
export interface ConnectorContext {
  /** In the order that the connector lists them. */
  readonly sources: readonly Source[];
  /** Those of the same sources. */
  readonly definitions: readonly SourceDefinition[];
  /** After a restart, the offset of the last commit that had one. */
  readonly resumeFrom: string | undefined;
  /**
   * There if the app is one of a cluster's replicas. Offsets and rows then outlive the process: `resumeFrom` is the last
   * offset that any replica stored, and an offset is processed once it is stored. `name` is the same on every replica.
   */
  readonly cluster:
    | {
        readonly name: string;
        /** With `anchors`, the sources whose providers wait for this run's `anchor()`. Others that are not `unloaded` may have old rows. */
        readonly awaitingAnchor: readonly string[];
      }
    | undefined;
  /** With `bootstraps`, the sources whose existing rows it is to `load`: those that nothing has given theirs yet. */
  readonly unloaded: readonly string[];
  /** With `bootstraps`, says that what it has written so far has brought its sources up to date. */
  readonly ready: () => Promise<void>;
  /** With `anchors`, says that it will bring every change after `offset`, which becomes the next run's `resumeFrom`. */
  readonly anchor: (offset: string) => void;
  /** Compiles a filter into a test of rows as a write takes them. The test throws for a bad row, or where the filter fails. */
  readonly matcher: (
    source: SourceRef,
    filter: { readonly where: string | object; readonly params?: readonly unknown[] },
  ) => Promise<(row: object) => boolean>;
  /** Writes a line to the app's log. */
  readonly warn: (message: string) => void;
  /** Aborted when it is stopped or the app closes. Writes are still taken until the connector returns. */
  readonly signal: AbortSignal;
  /** One commit across the connector's sources, or nothing if `write` throws. `offset` is its place upstream. */
  readonly transaction: (write: (transaction: Transaction) => unknown, offset?: string) => Promise<void>;
  /** Writes rows that existed before: they fill tables and snapshots, and reach no `from: 'now'` subscriber. */
  readonly load: <T extends SourceRef>(source: T, rows: readonly InputOf<T>[]) => Promise<void>;
  /** Gets the latest offset whose commit every handler and callback has finished with. Some may be passed over. */
  readonly onProcessed: (listener: (offset: string) => unknown) => void;
  /** Gets what the app passes to `Ringside.send`, including what it sent before this call. */
  readonly onMessage: (listener: (message: unknown) => unknown) => void;
}

export interface DescribeContext {
  /** The definition of a source, if the app already has one. */
  readonly definitionOf: (source: SourceRef) => SourceDefinition | undefined;
  /** As a running connector's, so that a filter that does not compile can fail the boot. */
  readonly matcher: (
    source: SourceDefinition,
    filter: Parameters<ConnectorContext['matcher']>[1],
  ) => Promise<(row: object) => boolean>;
}

export interface ConnectorOptions {
  /** A label for logs and status. */
  readonly name?: string;
  readonly restart?: Restart;
  /** Nothing else may write to its sources. The app's writes are refused with `READ_ONLY`. */
  readonly exclusive?: boolean;
  /** It loads its sources' existing rows itself. Each run is `starting` until it calls `ready()`. */
  readonly bootstraps?: boolean;
  /** Its sources' bootstrap providers run only once it has called `anchor()`, so that no change falls between the two. */
  readonly anchors?: boolean;
  /** In a cluster it runs on every replica, as a server that takes writes must. Its offsets are then not stored. */
  readonly everyReplica?: boolean;
  /** Runs once, on the app's thread, to define those of its sources whose columns are only known then. What it throws fails the boot. */
  describe?(context: DescribeContext): readonly SourceDefinition[] | Promise<readonly SourceDefinition[]>;
}

/** Feeds sources from the app's thread. It starts after every module has, and runs until `run` settles. */
export interface Connector extends ConnectorOptions {
  readonly sources: readonly SourceRef[];
  run(context: ConnectorContext): unknown;
}

export interface WorkerSourceOptions extends ConnectorOptions {
  /** The path or file URL of compiled JavaScript whose default export is a `WorkerModule`. */
  readonly module: string | URL;
  /** Given to the module as a structured clone. */
  readonly data?: unknown;
  /** In a cluster its writes wait only for room, and not for Redis. `onProcessed` then tells it what has been stored. */
  readonly pipelined?: boolean;
}

/** What `workerSource` gives. */
export interface WorkerConnector extends WorkerSourceOptions {
  readonly sources: SourceRef | readonly SourceRef[];
}

export type AnyConnector = Connector | WorkerConnector;

export interface WorkerContext<Data = unknown> extends ConnectorContext {
  readonly data: Data;
  /** Reads any topic's later changes on this thread, losing none. The channel ends when the app closes. */
  readonly subscribe: <
    T extends TopicRef,
    Type extends EventType = ChangeType,
    Batched extends boolean = false,
  >(
    topic: T,
    options?: Pick<SubscribeOptions<RowOf<T>, Type, Batched>, 'events' | 'batch' | 'signal'>,
  ) => Promise<Channel<ItemOf<T, NoInfer<Type>, NoInfer<Batched>>>>;
}

/** The default export of a worker's module. It gets a source for a topic, and an array of them for an array. */
export type WorkerModule<T extends SourceRef | readonly SourceRef[] = string, Data = unknown> = (
  source: T extends SourceRef ? Source<T> : { [N in keyof T]: Source<T[N] & SourceRef> },
  context: WorkerContext<Data>,
) => unknown;

const WORKER_RULES = {
  module: accepting<string | URL>(
    'a path or a file URL',
    (value) => typeof value === 'string' || typeof (value as Partial<URL> | null)?.href === 'string',
  ),
  data: anything,
  name: label,
  exclusive: flag,
  bootstraps: flag,
  anchors: flag,
  everyReplica: flag,
  pipelined: flag,
  describe: callback<ConnectorOptions['describe']>(),
  restart: ((value, refuse) => (restart(value, refuse), value)) as Rule<Restart>,
};

export function sourcesOf({ sources }: AnyConnector): readonly SourceRef[] {
  return Array.isArray(sources) ? (sources as SourceRef[]) : [sources as SourceRef];
}

export function isConnector(value: unknown): boolean {
  const { sources, run, module } = (value ?? {}) as Partial<Connector & WorkerSourceOptions>;
  return typeof run === 'function' ? Array.isArray(sources) : sources !== undefined && module !== undefined;
}

/** Runs a module on a thread of its own, to feed one source or several. */
export function workerSource(
  sources: SourceRef | readonly SourceRef[],
  options: WorkerSourceOptions,
): WorkerConnector {
  const owner = `workerSource(${[sources]
    .flat()
    .map((source) => topicName(source, 'workerSource()'))
    .join(', ')})`;
  const { module, ...rest } = parseOptions(owner, options, WORKER_RULES);
  if (module === undefined)
    throw new RingsideError('INVALID_OPTION', `${owner}: option "module" is missing.`);
  return { sources, module, ...rest };
}
