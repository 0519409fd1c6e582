import { assertPowerOfTwo, COUNTER_ORIGIN, PADDING_BYTES, PADDING_WORDS } from './counter.js';
import type { Slot } from './slot.js';

//  byte 0              128          256
//  ┌───────────────────┬────────────┬───────┬───────┬─────┐    head and tail count refs in steps of 2, which
//  │ head | parked bit │ tail       │ ref 0 │ ref 1 │ ... │    frees the lowest bit of head for the reader
//  └───────────────────┴────────────┴───────┴───────┴─────┘
//
//  a ref, 64 bytes
//  0          4        8      12     16       20         24      28     32          40        48
//  ┌──────────┬────────┬──────┬──────┬────────┬──────────┬───────┬──────┬───────────┬─────────┬───────┐
//  │ sequence │ source │ type │ rows │ offset │ heap end │ bytes │ mark │ timestamp │ sent at │ spare │
//  └──────────┴────────┴──────┴──────┴────────┴──────────┴───────┴──────┴───────────┴─────────┴───────┘
const HEAD = 0;
const TAIL = PADDING_WORDS;
const FIRST_REF = 2 * PADDING_WORDS;
const REF_WORDS = 16;
const STEP = 2;
const PARKED = 1;

/** Where a ref's integers lie, in words from its start. */
export enum Ref {
  Sequence,
  Source,
  Type,
  Rows,
  Offset,
  HeapEnd,
  Bytes,
  Mark,
}
const TIMESTAMP = 4;
const SENT_AT = 5;

/** The fields of a ref that its writer chooses. Writers fill one such object again and again. */
export class Notification {
  type = 0;
  rows = 0;
  /** The data ring's counter at the first row. */
  offset = 0;
  /** The data ring's heap counter after the last byte. */
  heapEnd = 0;
  bytes = 0;
  mark = 0;
  timestamp = 0;
  /** A monotonic clock in nanoseconds on refs sampled for latency, else 0. */
  sentAt = 0;
}

export function allocateNotificationRing(capacity: number, origin = COUNTER_ORIGIN): SharedArrayBuffer {
  assertPowerOfTwo('A notification ring’s capacity', capacity);
  const buffer = new SharedArrayBuffer(2 * PADDING_BYTES + capacity * REF_WORDS * 4);
  const words = new Int32Array(buffer);
  words[HEAD] = words[TAIL] = origin & ~PARKED;
  return buffer;
}

abstract class NotificationRing {
  readonly words: Int32Array<SharedArrayBuffer>;
  readonly capacity: number;
  protected readonly floats: Float64Array;

  constructor(buffer: SharedArrayBuffer) {
    this.words = new Int32Array(buffer);
    this.floats = new Float64Array(buffer);
    this.capacity = (this.words.length - FIRST_REF) / REF_WORDS;
  }

  protected wordOf(counter: number): number {
    return FIRST_REF + ((counter >> 1) & (this.capacity - 1)) * REF_WORDS;
  }
}

/** The single writer's end. It takes no lock, allocates nothing and never waits. */
export class NotificationWriter extends NotificationRing {
  private head = Atomics.load(this.words, HEAD) & ~PARKED;
  /** Where the ring was last known to be full. The reader's cache line is only fetched on getting there. */
  private limit = this.head;

  hasRoom(): boolean {
    if (this.head !== this.limit) return true;
    this.limit = (Atomics.load(this.words, TAIL) + this.capacity * STEP) | 0;
    return this.head !== this.limit;
  }

  /** A hint: whether the next push will have to wake the reader. */
  get readerIsParked(): boolean {
    return (this.words[HEAD] & PARKED) !== 0;
  }

  /** Answers `false` when the ring is full, and then uses up no sequence. */
  push(slot: Slot, notification: Notification): boolean {
    if (!this.hasRoom()) return false;
    const { words, floats } = this;
    const ref = this.wordOf(this.head);
    words[ref + Ref.Sequence] = slot.nextSequence();
    words[ref + Ref.Source] = slot.id;
    words[ref + Ref.Type] = notification.type;
    words[ref + Ref.Rows] = notification.rows;
    words[ref + Ref.Offset] = notification.offset;
    words[ref + Ref.HeapEnd] = notification.heapEnd;
    words[ref + Ref.Bytes] = notification.bytes;
    words[ref + Ref.Mark] = notification.mark;
    floats[(ref >> 1) + TIMESTAMP] = notification.timestamp;
    floats[(ref >> 1) + SENT_AT] = notification.sentAt;
    this.head = (this.head + STEP) | 0;
    // One atomic publishes the ref and the rows it names to the reader, and both reads and clears the parked bit.
    if (Atomics.exchange(words, HEAD, this.head) & PARKED) Atomics.notify(words, HEAD);
    return true;
  }
}

/** The single reader's end. Refs are read in place, and stay valid until `advance` passes them. */
export class NotificationReader extends NotificationRing {
  private tail = Atomics.load(this.words, TAIL);
  private parked = false;

  /** How many refs are published and unread. */
  waiting(): number {
    return ((Atomics.load(this.words, HEAD) - this.tail) | 0) >> 1;
  }

  /** The index in `words` of the nth waiting ref. */
  ref(nth: number): number {
    return this.wordOf((this.tail + nth * STEP) | 0);
  }

  timestamp(ref: number): number {
    return this.floats[(ref >> 1) + TIMESTAMP];
  }

  sentAt(ref: number): number {
    return this.floats[(ref >> 1) + SENT_AT];
  }

  /** Publishes to the writer that these refs may be overwritten. */
  advance(count: number): void {
    this.tail = (this.tail + count * STEP) | 0;
    Atomics.store(this.words, TAIL, this.tail);
  }

  /** Has `wake` called after the next push. Answers `false` if a ref is already waiting. */
  park(wake: () => void): boolean {
    const asleep = this.tail | PARKED;
    if ((Atomics.compareExchange(this.words, HEAD, this.tail, asleep) | PARKED) !== asleep) return false;
    // A wait cannot be cancelled, so one left over from an earlier park serves again.
    if (this.parked) return true;
    const wait = Atomics.waitAsync(this.words, HEAD, asleep);
    if (!wait.async) return false;
    this.parked = true;
    void wait.value.then(() => {
      this.parked = false;
      wake();
    });
    return true;
  }

  /** Ends a pending wait, which would otherwise hold the buffer for ever. */
  close(): void {
    Atomics.notify(this.words, HEAD);
  }
}
