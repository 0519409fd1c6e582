// Runs one operator, or whole views, and checks what every operator and every view promises.
import { COMMIT_END, DELETE, INSERT, UPDATE } from '../libs/data/src/index.js';
import { layoutOf } from '../libs/sql/src/runtime.js';
import { Dataflow, View } from '../libs/views/src/index.js';
import { ViewTime } from '../libs/views/src/source-time.js';
import { chunkOf, rowAt, sorted, textOf, type Row, type Weighted } from './plans.js';

function check(holds: boolean, fault: string, row: Row): void {
  if (!holds) throw new Error(`${fault}: ${textOf(row)}`);
}

export class OperatorRig {
  operator;
  /** What the operator has emitted in the latest step. */
  emitted: Weighted[] = [];
  failed = 0;
  late = 0;
  readonly clock = { now: 0 };
  readonly sources = {};
  private readonly present = new Map<string, Row>();
  private readonly context;
  private finished = false;

  constructor(
    private readonly Operator,
    private readonly node,
    sources: string[] = [],
  ) {
    const time = new ViewTime(sources);
    for (const name of sources) this.sources[name] = { watermark: -Infinity, writtenAt: 0 };
    time.attach(this.clock, (name) => this.sources[name]);
    const emit = (chunk, start, end) => {
      for (let at = start; at < end; at++)
        this.take(chunk[0][at] & DELETE ? -1 : 1, rowAt(node.fields, chunk, at));
    };
    this.context = {
      inputs: node.from,
      time,
      emit,
      failed: () => this.failed++,
      late: (n) => (this.late += n),
    };
    this.operator = new Operator(node, this.context);
  }

  get rows(): string[] {
    return sorted(this.present.values());
  }

  push(input: number, changes: Weighted[]): this {
    this.begin();
    const rows = changes.map(([, row]) => row);
    // The other bits of a weight must mean nothing.
    const kinds = changes.map(([weight], n) => (weight < 0 ? DELETE : INSERT) | (n % 2 ? COMMIT_END : 0));
    this.operator.push(input, chunkOf(this.node.from[input].fields, rows, kinds), 0, rows.length);
    return this;
  }

  finish(): Weighted[] {
    this.begin();
    this.operator.finish();
    this.finished = true;
    return this.emitted;
  }

  restore(): void {
    const { bytes, due } = this.operator;
    this.operator = new this.Operator(this.node, this.context, structuredClone(this.operator.save()));
    expect([this.operator.bytes, this.operator.due]).toEqual([bytes, due]);
  }

  private begin(): void {
    if (this.finished) this.emitted = [];
    this.finished = false;
  }

  private take(weight: 1 | -1, row: Row): void {
    const key = textOf(this.node.key.map((n) => row[n]));
    const there = this.present.get(key);
    this.emitted.push([weight, row]);
    if (weight > 0) {
      check(!there, 'Two rows share a key', row);
      this.present.set(key, row);
      return;
    }
    check(!this.node.appendOnly, 'An append-only node retracts', row);
    check(there !== undefined && textOf(there) === textOf(row), 'A row that is not there is retracted', row);
    this.present.delete(key);
  }
}

export class ViewRig {
  flow: Dataflow;
  now = 0;
  readonly views = new Map<string, View>();
  readonly sources;
  /** By view: the writes of the latest step, as '+' or '-' and the row. */
  writes: Record<string, [string, Row][]> = {};
  private readonly specs = new Map();
  private readonly tables = new Map<string, Map<string, Row>>();

  constructor(shapes, plans = [], options = {}) {
    this.sources = shapes.map(({ eventTime, ...shape }) => ({
      ...{ name: shape.name, shape, watermark: -Infinity, writtenAt: 0 },
      eventTime: eventTime && { ...eventTime, latest: -Infinity },
    }));
    this.create(plans, options);
  }

  view(name: string): View {
    return this.views.get(name)!;
  }

  rows(name: string): string[] {
    return sorted(this.tables.get(name)!.values());
  }

  create(plans, options = {}, current: Record<string, Row[]> = {}): void {
    const fresh = plans.map((plan) => {
      const spec = { plan, bootstrap: true, maxStateBytes: 2 ** 30, ...options, ...plan.options };
      this.specs.set(plan.shape.name, spec);
      this.tables.set(plan.shape.name, new Map());
      return this.views.set(plan.shape.name, new View(spec)).get(plan.shape.name)!;
    });
    this.connect();
    const inputs = Object.entries(current).map(([topic, rows]) =>
      this.input(
        topic,
        rows.map((row) => [1, row]),
      ),
    );
    this.flow.seed(fresh, inputs);
    this.collect();
  }

  /** A number is a watermark. */
  commit(changes: Record<string, Weighted[] | number>, now = this.now): this['writes'] {
    const inputs = Object.entries(changes).map(([topic, given]) =>
      typeof given === 'number' ? { topic, watermark: given } : this.input(topic, given),
    );
    this.flow.step(inputs, (this.now = now));
    this.collect();
    return this.writes;
  }

  restore(): void {
    for (const [name, view] of this.views) {
      this.views.set(name, new View(this.specs.get(name), structuredClone(view.save())));
    }
    this.connect();
  }

  /** A retraction and an addition of one key become an update. */
  input(topic: string, changes: Weighted[]) {
    const { fields, key } =
      this.sources.find(({ name }) => name === topic)?.shape ?? this.specs.get(topic).plan.shape;
    const [rows, kinds]: [Row[], number[]] = [[], []];
    for (const [weight, row] of changes) {
      const updates = weight > 0 && kinds.at(-1) === DELETE && key.every((n) => rows.at(-1)![n] === row[n]);
      rows.push(updates ? [...row, ...rows.pop()!] : row);
      if (updates) kinds[kinds.length - 1] = UPDATE;
      else kinds.push(weight > 0 ? INSERT : DELETE);
    }
    if (kinds.length > 0) kinds[kinds.length - 1] |= COMMIT_END;
    return { topic, chunk: chunkOf(fields, rows, kinds), start: 0, end: rows.length };
  }

  private connect(): void {
    this.flow = new Dataflow([...this.views.values()], this.sources, this.now);
  }

  private collect(): void {
    this.writes = {};
    for (const [name, view] of this.views) {
      const { pending } = view;
      const { chunk, start = 0, end = 0, bytes = 0 } = view.take() ?? {};
      const { fields, key } = this.specs.get(name).plan.shape;
      const [table, written, layout] = [this.tables.get(name)!, new Set<string>(), layoutOf(fields)];
      let size = 0;
      this.writes[name] = [];
      for (let at = start; at < end; at++) {
        const [row, kind] = [rowAt(fields, chunk, at), chunk[0][at] ^ (at === end - 1 ? COMMIT_END : 0)];
        const id = key ? textOf(key.map((n) => row[n])) : String(table.size);
        const isThere = table.has(id) && textOf(table.get(id)!) === textOf(row);
        check(!written.has(id), 'A key is written twice', row);
        check(kind === (isThere ? DELETE : INSERT), 'A write changes nothing, or is of the wrong kind', row);
        written.add(id);
        if (isThere) table.delete(id);
        else table.set(id, row);
        this.writes[name].push([isThere ? '-' : '+', row]);
        size += layout.sizeOf(chunk, at);
      }
      check(pending === end - start && bytes === size, 'The rows or bytes are miscounted', [name]);
    }
  }
}
