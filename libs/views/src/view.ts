import { RingsideError, toError, type Chunk, type ErrorCode, type Rows } from '../../data/src/index.js';
import type { PlanNode, Progress, ViewPlan } from '../../sql/src/runtime.js';
import type { Emit } from './operator.js';
import { Pipeline, type Tally } from './pipeline.js';
import { emitsPairs } from './result/pairs.js';
import { Result } from './result/result.js';
import { ViewTime } from './source-time.js';

export interface ViewSpec {
  plan: ViewPlan;
  /** Whether it starts from the rows that its inputs have. */
  bootstrap: boolean;
  maxStateBytes: number;
  /** A word of shared memory. Another thread sets it to stop the view in the middle of a step. */
  cancelled?: Int32Array;
  /** For each input that has gained columns since the plan was made, where the lanes that the plan knows lie now. */
  lanes?: readonly (readonly number[] | undefined)[];
}

interface Saved {
  readonly tally: Tally;
  readonly started: boolean;
  readonly operators: readonly unknown[] | undefined;
  readonly error: { code: ErrorCode | undefined; message: string } | undefined;
}

function progressOf(node: PlanNode): Progress {
  if (node.kind === 'deadline') return node.time === 'now' ? [] : node.time;
  if (node.kind === 'aggregate') return node.window?.progress ?? [];
  return (node.kind === 'join' && node.bounds?.flatMap(({ progress }) => progress)) || [];
}

/** The sources whose watermarks it follows, directly or through other views. */
export function timeSourcesOf({ nodes }: ViewPlan): string[] {
  return [...new Set(nodes.flatMap(progressOf).map(({ source }) => source))];
}

/** Whether any of its operators remembers rows. */
export function holdsRows({ nodes }: ViewPlan): boolean {
  return nodes.some(({ kind }) => !['scan', 'single', 'select', 'union'].includes(kind));
}

/** A running plan. A `Dataflow` steps it, and its owner takes what the steps gave. */
export class View {
  readonly name: string;
  readonly bootstrap: boolean;
  /** The topics that it scans. */
  readonly inputs: readonly string[];
  readonly time: ViewTime;
  private readonly plan: ViewPlan;
  private readonly lanes: ViewSpec['lanes'];
  private readonly tally: Tally;
  private readonly result: Result;
  /** Gone once the view has stopped. */
  private pipeline: Pipeline | undefined = undefined;
  private stoppedBy: Error | undefined = undefined;
  private started: boolean;

  /** `saved` is a structured clone of what `save` gave. */
  constructor(spec: ViewSpec, saved?: unknown) {
    const { plan } = spec;
    const { tally, started = false, operators, error } = (saved ?? {}) as Partial<Saved>;
    this.name = plan.shape.name;
    this.bootstrap = spec.bootstrap;
    this.inputs = plan.inputs;
    this.time = new ViewTime(timeSourcesOf(plan));
    this.plan = plan;
    this.lanes = spec.lanes;
    this.tally = { lateRows: 0, failedRows: 0, lastFailure: undefined, ...tally };
    this.result = new Result(plan.shape);
    this.started = started;
    if (!error) this.pipeline = new Pipeline(spec, this.time, this.tally, this.result, operators);
    else
      this.stoppedBy = error.code ? new RingsideError(error.code, error.message) : new Error(error.message);
  }

  get stateBytes(): number {
    return this.pipeline?.bytes ?? 0;
  }

  get lateRows(): number {
    return this.tally.lateRows;
  }

  get failedRows(): number {
    return this.tally.failedRows;
  }

  /** The message of the latest failed row. */
  get lastFailure(): string | undefined {
    return this.tally.lastFailure;
  }

  /** Why it has stopped for good. Its state is then freed, and the step in which it stopped gave nothing. */
  get error(): Error | undefined {
    return this.stoppedBy;
  }

  /** How many rows `take` would give. */
  get pending(): number {
    return this.result.pending;
  }

  /** The `now` at which it needs a step even if nothing is written. */
  get due(): number {
    if (!this.pipeline) return Infinity;
    return this.started ? this.pipeline.due : -Infinity;
  }

  /**
   * The net changes of the steps since the last call, as writes to its topic: at most one for a key in each step, and
   * `COMMIT_END` on each step's last. They are lent until the next step.
   */
  take(): Rows | undefined {
    return this.result.take();
  }

  /** Call it between steps, after `take`. It may share memory with the view until it is cloned. */
  save(): unknown {
    const { tally, started, error } = this;
    return {
      tally: { ...tally },
      started,
      operators: this.pipeline?.save(),
      error: error && {
        code: error instanceof RingsideError ? error.code : undefined,
        message: error.message,
      },
    } satisfies Saved;
  }

  /**
   * For a `Dataflow`. `announce` takes each step's net change as weighted rows, if other views read this one.
   *
   * Restored operators give a step's rows in another order than they would have. Where those rows `areNumbered` further
   * on, a replay would then key them differently from the results that are already out, so they are sorted.
   */
  attach(isView: (topic: string) => boolean, announce: Emit | undefined, areNumbered: boolean): void {
    const { plan } = this;
    this.result.attach(
      emitsPairs(plan, isView),
      announce,
      areNumbered && holdsRows(plan) && this.isAppendOnly,
    );
  }

  /** Whether it tells this input's rows apart by their order of arrival. */
  numbersRowsOf(topic: string): boolean {
    return this.plan.nodes.some((node) => node.kind === 'scan' && node.topic === topic && node.rowId);
  }

  get isAppendOnly(): boolean {
    return !this.plan.shape.key;
  }

  /** For a `Dataflow`: weighted rows of `inputs[input]`. */
  push(input: number, chunk: Chunk, start: number, end: number): void {
    const picked = this.lanes?.[input]?.map((lane) => chunk[lane]) as Chunk | undefined;
    try {
      this.pipeline?.push(input, picked ?? chunk, start, end);
    } catch (error) {
      this.stop(toError(error));
    }
  }

  /** For a `Dataflow`: all its inputs have finished this step. */
  finish(): void {
    if (!this.pipeline) return;
    this.started = true;
    try {
      this.pipeline.finish();
      this.result.finish();
    } catch (error) {
      this.stop(toError(error));
    }
  }

  stop(error: Error): void {
    this.stoppedBy = error;
    this.pipeline = undefined;
    this.result.abandon();
  }
}
