import { DELETE, KIND_MASK, INSERT, UPDATE, type Chunk } from './chunk.js';
import { compile } from './compile.js';
import type { Change, CommitMetadata, Profile } from './events.js';
import { keyIsInRow, rowKeyReader, storedKeyText } from './keys.js';
import { formatPosition, type Point } from './position.js';
import { compileRowClass, compileRowDecoder, rowCode, type Row, type RowDecoder } from './row-decoder.js';
import type { Schema } from './schema.js';
import type { Tag, TagSource } from './tag.js';

/** Adjacent rows of a chunk that share a commit time. */
export interface Run {
  readonly chunk: Chunk;
  readonly start: number;
  readonly end: number;
  /** The sequence before the first row. */
  readonly sequence: number;
  readonly timestamp: number;
  /** Its rows are delivered as snapshot rows. */
  readonly snapshot: boolean;
  /** Set when the rows have no sequences of their own (a table's, or loaded silently): a count that tells them apart. */
  readonly ordinal: number | undefined;
}

export function sliceRun(run: Run, start: number, end: number, snapshot = run.snapshot): Run {
  const { chunk, timestamp, ordinal } = run;
  const skipped = start - run.start;
  return ordinal === undefined
    ? { chunk, start, end, sequence: run.sequence + skipped, timestamp, snapshot, ordinal }
    : { chunk, start, end, sequence: run.sequence, timestamp, snapshot, ordinal: ordinal + skipped };
}

function changeType(kind: number): 'insert' | 'update' | 'delete' {
  const masked = kind & KIND_MASK;
  return masked === INSERT ? 'insert' : masked === UPDATE ? 'update' : 'delete';
}

/** A silent commit can take rows out of a view, and those who were given them must hear of it. */
export function typeInRun({ chunk, snapshot }: Run, at: number): Change['type'] {
  const kind = chunk[0][at];
  return snapshot && (kind & KIND_MASK) !== DELETE ? 'snapshot' : changeType(kind);
}

/** A reader's place in a run. A callback may change any of it, as when it pauses its own subscription. */
export interface Place {
  at: number;
  readonly stop: number;
  delivered: number;
}

/** Calls back with up to `max` changes. It stops at a call that returns anything, and gives that. */
export type ChangeLoop = (
  place: Place,
  run: Run,
  max: number,
  callback: (change: Change) => unknown,
) => unknown;

/** The code of a `ChangeLoop`. `call` sets `result` for row `at`, whose sequence is `before + at`. */
export function changeLoopCode(setup: string, call: string): string {
  return `return function changeLoop(place, run, max, callback) {
    ${setup}
    const before = run.sequence - run.start + 1;
    for (let at = place.at | 0, end = (at + max) | 0; at < end && at < place.stop; at++) {
      place.at = at + 1;
      place.delivered++;
      let result;
      ${call}
      if (result !== undefined) return result;
    }
  };`;
}

/** Gives the lazy fields of a change. */
interface Origin {
  keyOf(row: Row, sequence: number): string;
  positionAfter(point: Point): string;
  readonly metadata?: CommitMetadata;
  readonly profile?: Profile;
}

/** The origin of one change whose commit has a tag. It holds the tag, so a change that is kept never loses it. */
class Tagged implements Origin {
  readonly profile: Profile | undefined;

  constructor(
    private readonly tag: Tag,
    tags: TagSource,
    private readonly origin: Origin,
  ) {
    this.profile = tag.stamps && { ...tag.stamps, delivered: tags.now() };
  }

  get metadata(): CommitMetadata | undefined {
    return this.tag.metadata;
  }

  keyOf(row: Row, sequence: number): string {
    return this.origin.keyOf(row, sequence);
  }

  positionAfter(point: Point): string {
    return this.origin.positionAfter(point);
  }
}

/** The origin of one change whose row does not show its key. */
class KnownKey implements Origin {
  constructor(
    private readonly key: string,
    private readonly origin: Origin,
  ) {}

  keyOf(): string {
    return this.key;
  }

  positionAfter(point: Point): string {
    return this.origin.positionAfter(point);
  }
}

function withTag(origin: Origin, tags: TagSource, sequence: number): Origin {
  const tag = tags.find(sequence);
  return tag ? new Tagged(tag, tags, origin) : origin;
}

/** JSON would refuse a bigint, and make `null` of NaN and the infinities. */
function forJson(row: Row): Row {
  const isLost = (value: unknown): boolean =>
    typeof value === 'bigint' || (typeof value === 'number' && !Number.isFinite(value));
  if (!Object.values(row).some(isLost)) return row;
  return Object.fromEntries(
    Object.entries(row).map(([name, value]) => [name, isLost(value) ? String(value) : value]),
  );
}

class RowChange {
  readonly type: Change['type'];
  readonly topic: string;
  readonly sequence: number;
  readonly timestamp: number;
  readonly row: Row;
  before?: Row;
  readonly #origin: Origin;

  constructor(
    type: Change['type'],
    topic: string,
    sequence: number,
    timestamp: number,
    row: Row,
    origin: Origin,
  ) {
    this.type = type;
    this.topic = topic;
    this.sequence = sequence;
    this.timestamp = timestamp;
    this.row = row;
    this.#origin = origin;
  }

  get key(): string {
    return this.#origin.keyOf(this.row, this.sequence);
  }

  get position(): string {
    return this.#origin.positionAfter(this.sequence);
  }

  get metadata(): CommitMetadata | undefined {
    return this.#origin.metadata;
  }

  get profile(): Profile | undefined {
    return this.#origin.profile;
  }

  /** Nest sends this to browsers, so it has neither `metadata` nor `profile`. */
  toJSON(): object {
    const { row, before, key, position } = this;
    return { ...this, row: forJson(row), ...(before && { before: forJson(before) }), key, position };
  }

  // What Nest reads of each value when an `@Sse` or a `@SubscribeMessage` method returns an Observable.

  get id(): string {
    return this.position;
  }

  get event(): string {
    return this.topic;
  }

  get data(): object {
    return this.toJSON();
  }
}
// Subscribers share the prototype even when they share no change.
Object.freeze(RowChange.prototype);

/** Builds the change objects of one topic. Each call gives new objects that share nothing mutable. */
export class ChangeBuilder implements Origin {
  readonly topic: string;
  /** There once any commit has had a tag. */
  tags: TagSource | undefined = undefined;
  private readonly hiddenKey: ((chunk: Chunk, at: number) => string) | undefined;
  // Compiled on first use, so that a quiet topic costs little.
  private rowKey?: (row: Row) => string;
  private rowClass?: unknown;
  private rowDecoder?: RowDecoder;
  private beforeDecoder?: RowDecoder;

  constructor(
    readonly schema: Schema,
    readonly epoch: string,
  ) {
    this.topic = schema.name;
    this.hiddenKey = keyIsInRow(schema) ? undefined : storedKeyText(schema);
  }

  get decodeRow(): RowDecoder {
    return (this.rowDecoder ??= compileRowDecoder(this.schema, this.Row, 0));
  }

  private get Row(): unknown {
    return (this.rowClass ??= compileRowClass(this.schema));
  }

  private get decodeBefore(): RowDecoder {
    return (this.beforeDecoder ??= compileRowDecoder(this.schema, this.Row, this.schema.width));
  }

  /**
   * Does what calling back with `live` does, in code of its own. Given one callback only, V8 inlines that callback
   * and then leaves out the objects that it does not keep, so a private copy for each subscriber is often free.
   * It is for changes without tags.
   */
  compileLoop(): ChangeLoop {
    const { topic, Row, schema, hiddenKey } = this;
    const origin = hiddenKey ? 'new KnownKey(hiddenKey(chunk, at), origin)' : 'origin';
    const row = (shift: number): string => rowCode(schema, (n) => `lane${n + shift}`);
    const change = (type: string): string =>
      `new RowChange(${type}, topic, before + at, timestamp, ${row(0)}, ${origin})`;
    const call = schema.keyed
      ? `const kind = lane0[at] & ${KIND_MASK};
        if (kind === ${UPDATE}) {
          const update = ${change('"update"')};
          update.before = ${row(schema.width)};
          result = callback(update);
        } else result = callback(${change(`kind === ${INSERT} ? "insert" : "delete"`)});`
      : `result = callback(${change('"insert"')});`;
    const lanes = schema.changes.lanes.map((_, n) => `lane${n} = chunk[${n}]`).join(', ');
    const setup = `const { chunk, timestamp } = run, ${lanes};`;
    return compile({ RowChange, KnownKey, hiddenKey, Row, topic, origin: this }, changeLoopCode(setup, call));
  }

  keyOf(row: Row, sequence: number): string {
    return this.schema.keyed ? (this.rowKey ??= rowKeyReader(this.schema))(row) : String(sequence);
  }

  positionAfter(point: Point): string {
    return formatPosition(this.topic, this.epoch, point);
  }

  live(run: Run, at: number, origin: Origin = this, tags = this.tags): Change {
    return this.liveIn(run.chunk, at, run.sequence + (at - run.start) + 1, run.timestamp, origin, tags);
  }

  liveIn(
    chunk: Chunk,
    at: number,
    sequence: number,
    timestamp: number,
    origin: Origin = this,
    tags = this.tags,
  ): Change {
    const type = changeType(chunk[0][at]);
    const row = this.decodeRow(chunk, at);
    const keyed = this.withKey(origin, chunk, at);
    const own = tags === undefined ? keyed : withTag(keyed, tags, sequence);
    const change = new RowChange(type, this.topic, sequence, timestamp, row, own);
    if (type === 'update') change.before = this.decodeBefore(chunk, at);
    return change as Change;
  }

  /** Any row of a run. `positionAfter` and `tags` stand in for the topic's own. */
  at(run: Run, at: number, positionAfter?: (point: Point) => string, tags?: TagSource): Change {
    const origin: Origin = positionAfter ? { keyOf: this.keyOf.bind(this), positionAfter } : this;
    if (!run.snapshot) return this.live(run, at, origin, tags);
    const { topic } = this;
    const row = this.decodeRow(run.chunk, at);
    const nth = at - run.start;
    if (run.ordinal === undefined)
      return new RowChange('snapshot', topic, run.sequence + nth + 1, run.timestamp, row, origin) as Change;
    const ordinal = run.ordinal + nth;
    const unnumbered: Origin = {
      keyOf: (own) => (this.schema.keyed ? this.keyOf(own, 0) : `loaded-${ordinal}`),
      positionAfter: () => origin.positionAfter('snapshot'),
    };
    const type = typeInRun(run, at);
    return new RowChange(
      type,
      topic,
      run.sequence,
      run.timestamp,
      row,
      this.withKey(unnumbered, run.chunk, at),
    ) as Change;
  }

  private withKey(origin: Origin, chunk: Chunk, at: number): Origin {
    return this.hiddenKey ? new KnownKey(this.hiddenKey(chunk, at), origin) : origin;
  }
}
