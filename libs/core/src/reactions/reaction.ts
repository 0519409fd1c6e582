import type { EventType } from '../../../data/src/index.js';
import type {
  AnyRowOf,
  Batching,
  CallbackOptions,
  ChangeType,
  ItemOf,
  Topics,
} from '../../../delivery/src/index.js';
import type { Restart } from '../components/restart.js';

export interface ReactionContext {
  /** Aborted when the reaction has been stopped and its last call has had its time. */
  readonly signal: AbortSignal;
  /** Aborted as soon as it is to stop. A call that is only waiting, as for a retry, should give up then. */
  readonly stopping: AbortSignal;
}

/** Something that is done for each change, as a component that can be added, stopped, started and removed. */
export interface Reaction<
  T extends Topics = Topics,
  Type extends EventType = ChangeType,
  Batched extends Batching = false,
> {
  /** Unique in the app. Default: the name of its class. */
  readonly name?: string;
  readonly topics: T;
  /** Those of a callback, except `name` and `signal`. */
  readonly options?: Omit<CallbackOptions<AnyRowOf<T>, Type, Batched>, 'name' | 'signal'>;
  readonly restart?: Restart;
  /** Runs before any change is handed over, at each start. If it throws, it is tried again. */
  start?(context: ReactionContext): unknown;
  /** A promise that it returns is awaited. What it throws is dealt with as `options` say. */
  handle(item: ItemOf<T, Type, Batched>, context: ReactionContext): unknown;
  /** Follows each `start` that succeeded. */
  stop?(): unknown;
}

/** A reaction, whatever its topics and options. */
export interface AnyReaction extends Pick<Reaction, 'name' | 'topics' | 'restart' | 'start' | 'stop'> {
  readonly options?: object;
  handle(item: never, context: ReactionContext): unknown;
}

export function isReaction(value: unknown): boolean {
  const { topics, handle } = (value ?? {}) as Partial<AnyReaction>;
  return topics !== undefined && typeof handle === 'function';
}
