import { encodeArrow } from '../../../data/src/arrow-output.js';
import { Topic, type Entry, type History, type Replication } from '../../../core/src/replicating.js';
import type { Chunk, Rows, SchemaSpec, Tag } from '../../../data/src/index.js';
import type { Context } from '../context.js';
import { lanesIn } from '../deploying/columns.js';

/** The topic whose rows an entry has: its own, or a sink's input. */
export function baseOf(entry: Entry): Entry {
  return entry.kind === 'sink' ? entry.inputs[0] : entry;
}

export function specOf(entry: Entry): SchemaSpec {
  return baseOf(entry).topic.schema.spec;
}

const picking =
  (lanes: readonly number[]) =>
  (chunk: Chunk): Chunk =>
    lanes.map((lane) => chunk[lane]) as unknown as Chunk;

/**
 * What subscribers see of a stored topic: a log with this app's own columns and bounds. It shares the rows and the table
 * of the stored one, which has every column that any replica has defined, so that all of them number the same changes.
 */
export class Face {
  /** There once it has begun. */
  topic!: Topic;
  /** Hears that a new epoch has given it another topic. */
  onRenewed: (old: Topic) => void = () => undefined;
  private project: ((chunk: Chunk) => Chunk) | undefined = undefined;
  private last: { readonly stored: Chunk; readonly own: Chunk } | undefined = undefined;

  constructor(
    readonly entry: Entry,
    private readonly replication: Replication,
    private readonly context: Context,
  ) {}

  begin(history: History, original: Topic): void {
    const { entry, topic: old, context } = this;
    this.topic = new Topic(
      entry.topic.schema,
      entry.settings,
      history,
      context.scheduler,
      context.logger,
      encodeArrow,
    );
    this.topic.replication = this.replication;
    this.topic.order = baseOf(entry).topic.order;
    this.show(original);
    if (old) this.onRenewed(old);
  }

  /** The stored topic has been made, or made anew with more columns. */
  show(original: Topic): void {
    const { topic } = this;
    const { schema } = original;
    const lanes = lanesIn(topic.schema, schema);
    const before = schema.keyed ? (lanes ?? []).slice(1).map((lane) => lane + schema.width) : [];
    original.order = topic.order;
    topic.original = original;
    topic.project = lanes && picking(lanes);
    this.project = lanes && picking([...lanes, ...before]);
  }

  share(rows: Rows, time: number, silent: boolean, tag: Tag | undefined): void {
    const { project } = this;
    if (!project) return this.topic.share(rows, time, silent, tag);
    // The log joins adjacent rows only if they lie in the very same chunk.
    if (this.last?.stored !== rows.chunk) this.last = { stored: rows.chunk, own: project(rows.chunk) };
    this.topic.share({ ...rows, chunk: this.last.own }, time, silent, tag);
  }
}
