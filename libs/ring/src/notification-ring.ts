import { assertPowerOfTwo, COUNTER_ORIGIN, PADDING_BYTES, PADDING_WORDS } from './counter.js';
import type { Slot } from './slot.js';

//  byte 0              128          256
//  ┌───────────────────┬────────────┬───────┬───────┬─────┐    head and tail count refs in steps of 2, which
//  │ head | parked bit │ tail       │ ref 0 │ ref 1 │ ... │    frees the lowest bit of head for the reader
//  └───────────────────┴────────────┴───────┴───────┴─────┘
//
//  a ref, 64 bytes
//  0          4        8      12     16       20         24      28     32          40        48      52
//  ┌──────────┬────────┬──────┬──────┬────────┬──────────┬───────┬──────┬───────────┬─────────┬───────┬───────┐
//  │ sequence │ source │ type │ rows │ offset │ heap end │ bytes │ mark │ timestamp │ sent at │ extra │ spare │
//  └──────────┴────────┴──────┴──────┴────────┴──────────┴───────┴──────┴───────────┴─────────┴───────┴───────┘
//
//  extra: bit 0 open, bits 1-9 rows, bits 10-30 bytes
//
// While the newest ref is open, its writer can add one-row commits to it instead of pushing refs for them. A new ref
// is a cache line that must cross between cores twice, which costs more than all the rest of a small write.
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
const EXTRA = 12;
const OPEN = 1;
const MAX_EXTRA_ROWS = 511;
const MAX_EXTRA_ROW_BYTES = 4095;
/** When a reader keeps up, trying to extend only adds a cache miss. So many refs then go by before the next try. */
const CLOSED_REFS = 63;
/** How many refs' cache lines the writer fetches at a time. */
const CLAIM_REFS = 16;

export const extraRows = (extra: number): number => (extra >> 1) & MAX_EXTRA_ROWS;
export const extraBytes = (extra: number): number => extra >> 10;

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
  /** Whether `extend` may add to it. */
  open = false;
}

export function allocateNotificationRing(capacity: number, origin = COUNTER_ORIGIN): SharedArrayBuffer {
  assertPowerOfTwo('A notification ring’s capacity', capacity);
  return resetNotificationRing(new SharedArrayBuffer(2 * PADDING_BYTES + capacity * REF_WORDS * 4), origin);
}

/** Empties a ring that both its ends have left. */
export function resetNotificationRing(buffer: SharedArrayBuffer, origin = COUNTER_ORIGIN): SharedArrayBuffer {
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
  /** Refs up to here are free, and their cache lines are ours. */
  private claimed = this.head;
  /** The slot of the newest ref, if that is open. */
  private openSlot: Slot | undefined;
  private openWord = 0;
  private extensions = 0;
  private closedRefs = 0;

  hasRoom(): boolean {
    return this.head !== this.claimed || this.claim();
  }

  /** Adds a one-row commit to the newest ref, if that is the slot's and the reader has not taken it. */
  extend(slot: Slot, bytes: number): boolean {
    if (slot !== this.openSlot || bytes > MAX_EXTRA_ROW_BYTES) return false;
    // Publishes the row. Once the reader has closed the word it never looks again, so a late add does no harm.
    const added = (Atomics.add(this.words, this.openWord, (bytes << 10) | 2) & OPEN) !== 0;
    if (!added && this.extensions === 0) this.closedRefs = CLOSED_REFS;
    if (!added || ++this.extensions === MAX_EXTRA_ROWS) this.openSlot = undefined;
    return added;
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
    const open = notification.open && this.closedRefs === 0;
    if (this.closedRefs > 0) this.closedRefs--;
    words[ref + EXTRA] = open ? OPEN : 0;
    this.openSlot = open ? slot : undefined;
    this.openWord = ref + EXTRA;
    this.extensions = 0;
    this.head = (this.head + STEP) | 0;
    // One atomic publishes the ref and the rows it names to the reader, and both reads and clears the parked bit.
    if (Atomics.exchange(words, HEAD, this.head) & PARKED) Atomics.notify(words, HEAD);
    return true;
  }

  /** Every push waits for its stores. Touching several lines in one go lets their misses overlap. */
  private claim(): boolean {
    if (this.head === this.limit) this.limit = (Atomics.load(this.words, TAIL) + this.capacity * STEP) | 0;
    for (let n = 0; n < CLAIM_REFS && this.claimed !== this.limit; n++) {
      this.words[this.wordOf(this.claimed) + EXTRA] = 0;
      this.claimed = (this.claimed + STEP) | 0;
    }
    return this.head !== this.claimed;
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

  /** Gives what was added to a ref. The `newest` of those waiting may still be open, and is closed by this. */
  takeExtra(ref: number, newest: boolean): number {
    const extra = this.words[ref + EXTRA];
    return newest && extra & OPEN ? Atomics.exchange(this.words, ref + EXTRA, 0) : extra;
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
