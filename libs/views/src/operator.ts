import type { Chunk } from '../../data/src/index.js';
import type { PlanNode, Progress } from '../../sql/src/runtime.js';

/**
 * Takes weighted rows. Lane 0 holds the weight: -1 if its `DELETE` bit is set, else +1. The other bits mean nothing.
 * The chunk is lent for the call, and must not be written to.
 *
 * At every point of the stream, what has come so far is a valid relation: a retraction equals a row that is there, cell
 * for cell, and no two rows that are there share a key. So an update is a retraction and then an addition.
 */
export type Emit = (chunk: Chunk, start: number, end: number) => void;

/** Time as of the commit that is being taken. Nothing in it moves during a step. */
export interface Time {
  /** Epoch milliseconds. */
  readonly now: number;
  /** Gives a reader of the watermark, which this commit's own rows have already moved. It starts at -Infinity. */
  watermark(progress: Progress): () => number;
  /**
   * As `watermark`, but a source that has been quiet for its `idleTimeout` counts as having kept up with the clock. That
   * is a guess, and falls back when a row comes. So an operator takes it only as far as its own last deadline: a pause
   * in a replay of old data then closes the open windows, and does not make every later row late.
   */
  presumed(progress: Progress): () => number;
  /** The `now` at which `presumed` will reach `time` if no more rows come, or Infinity. */
  whenPresumed(progress: Progress, time: number): number;
}

export interface Context {
  /** The plan's nodes for its inputs. */
  readonly inputs: readonly PlanNode[];
  readonly time: Time;
  /** It throws to stop a view whose state has outgrown its bound, and an operator lets that pass. */
  readonly emit: Emit;
  /** An added row was left out. Its retraction is left out too, in silence. It rethrows all but `EXPRESSION_FAILED`. */
  failed(error: unknown): void;
  late(changes: number): void;
}

/**
 * One node of a plan. A step is any number of `push` calls and then `finish`, in which it may emit at any point. It is
 * made as `new Operator(node, context, saved?)`, where `saved` is a structured clone of what `save` gave.
 */
export interface Operator {
  push(input: number, chunk: Chunk, start: number, end: number): void;
  /** Its inputs have finished. It is also called in a view's first step, and in those in which only time moves. */
  finish(): void;
  /** An estimate of its state's size, kept as it goes. */
  readonly bytes: number;
  /** The `now` at which it needs a step even if nothing is written, or Infinity. */
  readonly due: number;
  /** Called between steps. */
  save(): unknown;
}
