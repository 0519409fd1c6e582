// The delivery contract at its simplest: every subscriber has a plain queue, and each write is applied to it at once.
import assert from 'node:assert';

const same = (a, b) => a.k === b.k && a.v === b.v;
const plain = ({ type, sequence, row, before }) => ({
  type,
  sequence,
  row: { ...row },
  before: before && { ...before },
});

export class ModelTopic {
  changes = [];
  table = new Map();
  watermark = -1;

  constructor(
    readonly keyed: boolean,
    readonly capacity: number,
  ) {}

  get rows() {
    return this.keyed ? [...this.table.values()] : this.changes.slice(-this.capacity).map(({ row }) => row);
  }

  /** Gives the change, if the write makes one. */
  write(row, deletes: boolean) {
    const before = this.keyed ? this.table.get(row.k) : undefined;
    if (deletes ? !before : before && same(before, row)) return undefined;
    if (deletes) this.table.delete(row.k);
    else this.table.set(row.k, row);
    const change = deletes
      ? { type: 'delete', row: before }
      : { type: before ? 'update' : 'insert', row, before };
    this.changes.push({ ...change, sequence: this.changes.length + 1 });
    return this.changes.at(-1);
  }
}

export class ModelSubscriber {
  /** Changes, and `{ missed }` where some were dropped. */
  queue = [];
  /** What is still to come of the snapshot. */
  snapshot;
  counts = { delivered: 0, filtered: 0, folded: 0, missed: 0 };
  paused = false;
  disconnected = false;
  credit;
  /** The rows that the subscriber holds, if it has had a snapshot and missed nothing. */
  replica;
  lastSequence = 0;
  lastWatermark = -1;
  /** The changes that count towards its bound: those at the end of the queue. */
  private counted = 0;
  /** The watermark that ends its snapshot. */
  private closingWatermark = -1;
  private matched = 0;
  private taken = 0;
  private catchingUp = false;

  /** It starts after change `start`, or with a snapshot. */
  constructor(
    readonly topic: ModelTopic,
    readonly strategy,
    readonly bufferSize: number,
    readonly matches: (row) => boolean,
    readonly start: number,
    withSnapshot: boolean,
    readonly resumes: boolean,
  ) {
    this.credit = strategy === 'demand' ? 0 : Infinity;
    this.lastSequence = start;
    if (withSnapshot) this.closingWatermark = topic.watermark;
    if (withSnapshot) this.snapshot = { reset: false, rows: topic.rows.filter(matches) };
    for (const change of topic.changes.slice(start)) this.enqueue(change, resumes);
    this.counted = 0;
  }

  get blocks() {
    return this.strategy === 'block' || this.strategy === 'demand';
  }

  get waiting() {
    return this.queue.filter((entry) => !entry.missed).length;
  }

  /** What waits, and has been neither dropped nor folded. */
  get live() {
    return this.queue.filter((entry) => !entry.missed && !entry.net);
  }

  get unreported() {
    return this.queue.reduce((sum, entry) => sum + (entry.missed ?? 0), 0);
  }

  get full() {
    return this.blocks && !this.paused && this.live.length >= this.bufferSize;
  }

  get done() {
    return !this.snapshot && this.queue.length === 0;
  }

  get conflates() {
    return this.topic.keyed && (this.strategy === 'conflate' || this.catchingUp);
  }

  setPaused(paused: boolean) {
    if (this.blocks && paused && !this.paused) this.counted = 0;
    if (this.blocks && !paused) this.catchingUp = false;
    this.paused = paused;
  }

  /** One that was overrun in its snapshot conflates until a read leaves nothing waiting. */
  looked() {
    if (this.done && this.lastWatermark === this.topic.watermark) this.catchingUp = false;
  }

  write(changes) {
    for (const change of changes) {
      this.enqueue(change);
      if (this.disconnected || this.conflates || (this.blocks && !this.paused)) continue;
      const allowance = this.blocks ? Math.max(this.bufferSize, this.topic.capacity) : this.bufferSize;
      if (this.counted > allowance) this.overflow(allowance);
    }
  }

  /** Holds an event that the real subscriber got to what it should have got. */
  accept(event) {
    assert(!this.paused && this.credit-- > 0, 'it was given an event that it should not have had yet');
    if (event.type === 'watermark') return this.acceptWatermark(event.timestamp);
    if (this.snapshot) return this.acceptInSnapshot(event);
    this.skipUnsampled();
    const [head] = this.queue;
    if (event.type === 'lagged') {
      assert(event.missed > 0 && event.missed <= head?.missed, `${event.missed} were not missed here`);
      if ((head.missed -= event.missed) === 0) this.queue.shift();
      this.counts.missed += event.missed;
      this.replica = undefined;
      return;
    }
    assert.deepStrictEqual(plain(event), head?.row ? plain(head) : head);
    assert(event.sequence > this.lastSequence, 'it is out of order');
    assert(event.sequence > this.lastWatermark, 'a watermark overtook it');
    this.lastSequence = event.sequence;
    this.queue.shift();
    this.taken++;
    this.counts.delivered++;
    if (this.queue.length < 100) this.counted = Math.min(this.counted, this.live.length);
    this.looked();
    if (!this.replica) return;
    assert.deepEqual(this.replica.get(head.row.k), head.type === 'delete' ? head.row : head.before);
    if (head.type === 'delete') this.replica.delete(head.row.k);
    else this.replica.set(head.row.k, head.row);
  }

  /** Each watermark's time is the sequence at which it was written. */
  private acceptWatermark(time: number) {
    assert(time > this.lastWatermark, 'a watermark went back');
    this.lastWatermark = time;
    this.looked();
  }

  private acceptInSnapshot({ type, row }) {
    const { snapshot } = this;
    assert.strictEqual(type, !snapshot.reset ? 'reset' : snapshot.rows.length > 0 ? 'snapshot' : 'ready');
    if (type === 'reset') {
      snapshot.reset = true;
      this.replica = this.topic.keyed ? new Map() : undefined;
    } else if (type === 'ready') {
      this.snapshot = undefined;
      this.looked();
    } else {
      const at = this.topic.keyed ? snapshot.rows.findIndex((each) => same(each, row)) : 0;
      assert.deepStrictEqual({ ...row }, snapshot.rows[at]);
      this.replica?.set(row.k, snapshot.rows[at]);
      snapshot.rows.splice(at, 1);
    }
  }

  private enqueue({ type, row, before, sequence }, unsure = false) {
    const [now, was] = [
      type !== 'delete' && this.matches(row),
      type === 'delete' ? this.matches(row) : before && this.matches(before),
    ];
    if (!now && !was) return void this.counts.filtered++;
    const seen =
      now && was
        ? { type, row, before }
        : now
          ? { type: 'insert', row }
          : { type: 'delete', row: before ?? row };
    const change = Object.assign(seen, { sequence, unsure, nth: ++this.matched });
    if (this.conflates) return this.fold(change);
    this.queue.push(change);
    this.counted++;
  }

  private overflow(allowance: number) {
    const { strategy } = this;
    if ((this.snapshot || this.lastWatermark < this.closingWatermark) && this.topic.keyed) {
      this.catchingUp = true;
      this.counted = 0;
      const live = this.queue.splice(this.queue.findLastIndex((entry) => entry.net) + 1);
      for (const change of live) this.fold(change);
    } else if (strategy === 'disconnect') this.disconnected = true;
    else {
      const changes = this.live;
      this.miss(
        new Set(strategy === 'drop-newest' ? changes.slice(allowance) : changes.slice(0, -allowance)),
      );
      this.counted = allowance;
    }
  }

  private skipUnsampled() {
    const { sample } = this.strategy;
    if (!sample) return;
    const next = this.queue.findIndex((entry) => entry.net || entry.nth % sample === 0);
    const skipped = this.queue.slice(0, next < 0 ? undefined : next).filter((entry) => !entry.missed);
    this.miss(new Set(skipped));
    this.counted = Math.min(this.counted, this.waiting);
  }

  private miss(changes: Set<unknown>) {
    const queue = [];
    for (const entry of this.queue) {
      const missed = changes.has(entry) ? 1 : entry.missed;
      if (missed && queue.at(-1)?.missed) queue.at(-1).missed += missed;
      else queue.push(missed ? { missed } : entry);
    }
    this.queue = queue;
  }

  /** A key that has waited its turn keeps its place, so that a busy one is not put off for ever. */
  private fold({ type, row, before, sequence, ...change }) {
    const at = this.queue.findLastIndex((entry) => entry.net && entry.row.k === row.k);
    const earlier = at >= 0 && this.taken <= this.queue[at].due ? this.queue.splice(at, 1)[0] : undefined;
    const first = earlier ?? { type, row, before };
    // One who resumes may hold any earlier version of a key in its history, so nothing there cancels out.
    const unsure = earlier?.unsure || change.unsure;
    const had =
      (first.type === 'delete' ? first.row : first.before) ?? (unsure && type === 'delete' ? row : undefined);
    const has = type === 'delete' ? undefined : row;
    if (earlier) this.counts.folded++;
    if (had && has ? !unsure && same(had, has) : !had && !has) return void this.counts.folded++;
    const net = has
      ? { type: had ? 'update' : 'insert', row: has, before: had }
      : { type: 'delete', row: had };
    this.queue.push({
      ...net,
      sequence,
      unsure,
      net: true,
      due: earlier?.due ?? this.taken + this.queue.length + 1,
    });
  }
}
