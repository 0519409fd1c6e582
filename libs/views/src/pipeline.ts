import type { Chunk } from '../../data/src/index.js';
import type { PlanNode } from '../../sql/src/runtime.js';
import { createAggregate } from './aggregate/index.js';
import { Deadline } from './deadline.js';
import { interrupted, isRowFailure, stateFull } from './failure.js';
import { Join } from './join/join.js';
import type { Context, Operator, Time } from './operator.js';
import type { Result } from './result/result.js';
import { PartialScan, Scan } from './scan.js';
import { Select } from './select.js';
import { Single } from './single.js';
import { Top } from './top.js';
import { Union } from './union.js';
import type { ViewSpec } from './view.js';

/** What a view has left out. */
export interface Tally {
  lateRows: number;
  failedRows: number;
  lastFailure: string | undefined;
}

/** Arrays only grow. An operator that held this much, and now holds an eighth of it, is built anew in smaller ones. */
const SHRINK_FROM_BYTES = 16 * 2 ** 20;
/** These save only the rows that they have, so a restored one is as small as can be. */
const SHRINKING: readonly PlanNode['kind'][] = ['deadline', 'join', 'top'];

interface Stage {
  operator: Operator;
  readonly create: (saved: unknown) => Operator;
  readonly readers: { readonly stage: Stage; readonly input: number }[];
  readonly stateful: boolean;
  readonly shrinks: boolean;
  /** As last read from the operator. */
  bytes: number;
  peakBytes: number;
}

function createOperator(node: PlanNode, bootstrap: boolean, context: Context, saved: unknown): Operator {
  switch (node.kind) {
    case 'scan':
      return bootstrap || node.appendOnly
        ? new Scan(node, context, saved)
        : new PartialScan(node, context, saved);
    case 'single':
      return new Single(context, saved);
    case 'select':
      return new Select(node, context);
    case 'union':
      return new Union(context);
    case 'deadline':
      return new Deadline(node, context, saved);
    case 'aggregate':
      return createAggregate(node, context, saved);
    case 'join':
      return new Join(node, context, saved);
    case 'top':
      return new Top(node, context, saved);
  }
}

/** A plan's operators, wired together. It throws `STATE_FULL` as soon as they and the step's output outgrow the bound. */
export class Pipeline {
  /** Of the operators' state. */
  bytes = 0;
  private readonly stages: Stage[] = [];
  private readonly stateful: readonly Stage[];
  /** The scans of each of the plan's inputs. */
  private readonly scans: readonly (readonly Stage[])[];

  constructor(
    private readonly spec: ViewSpec,
    time: Time,
    tally: Tally,
    private readonly result: Result,
    saved: readonly unknown[] | undefined,
  ) {
    const { stages } = this;
    const { nodes, inputs } = spec.plan;
    const failed = (error: unknown): void => {
      if (!isRowFailure(error)) throw error;
      tally.failedRows++;
      tally.lastFailure = error.message;
    };
    const late = (changes: number): void => void (tally.lateRows += changes);
    nodes.forEach((node, n) => {
      const context: Context = {
        inputs: node.inputs.map((input) => nodes[input]),
        time,
        emit: (chunk, start, end) => this.emit(stage, chunk, start, end),
        failed,
        late,
      };
      const create = (state: unknown): Operator => createOperator(node, spec.bootstrap, context, state);
      const operator = create(saved?.[n]);
      const shrinks = SHRINKING.includes(node.kind);
      const stateful = shrinks || node.kind === 'aggregate' || operator instanceof PartialScan;
      const { bytes } = operator;
      const stage: Stage = { operator, create, readers: [], stateful, shrinks, bytes, peakBytes: bytes };
      this.bytes += bytes;
      stages.push(stage);
      node.inputs.forEach((from, input) => stages[from].readers.push({ stage, input }));
    });
    this.stateful = stages.filter((stage) => stage.stateful);
    this.scans = inputs.map((topic) =>
      nodes.flatMap((node, n) => (node.kind === 'scan' && node.topic === topic ? [stages[n]] : [])),
    );
  }

  get due(): number {
    let due = Infinity;
    for (const { operator } of this.stateful) due = Math.min(due, operator.due);
    return due;
  }

  push(input: number, chunk: Chunk, start: number, end: number): void {
    for (const { operator } of this.scans[input]) operator.push(0, chunk, start, end);
  }

  finish(): void {
    for (const stage of this.stages) {
      stage.operator.finish();
      if (!stage.stateful) continue;
      this.weigh(stage);
      if (stage.shrinks && stage.peakBytes > SHRINK_FROM_BYTES && stage.bytes < stage.peakBytes / 8) {
        stage.operator = stage.create(stage.operator.save());
        stage.peakBytes = stage.bytes;
      }
    }
  }

  save(): unknown[] {
    return this.stages.map(({ operator }) => operator.save());
  }

  private emit(from: Stage, chunk: Chunk, start: number, end: number): void {
    if (from.stateful) this.weigh(from);
    for (const { stage, input } of from.readers) {
      stage.operator.push(input, chunk, start, end);
      if (stage.stateful) this.weigh(stage);
    }
    if (from !== this.stages[this.stages.length - 1]) return;
    this.result.push(chunk, start, end);
    this.check();
  }

  private weigh(stage: Stage): void {
    const { bytes } = stage.operator;
    this.bytes += bytes - stage.bytes;
    stage.bytes = bytes;
    if (bytes > stage.peakBytes) stage.peakBytes = bytes;
    this.check();
  }

  private check(): void {
    const { plan, maxStateBytes, cancelled } = this.spec;
    if (cancelled && Atomics.load(cancelled, 0) !== 0) throw interrupted(plan.shape.name);
    if (this.bytes + this.result.stepBytes > maxStateBytes) throw stateFull(plan.shape.name, maxStateBytes);
  }
}
