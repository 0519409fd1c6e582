import { COUNTER_ORIGIN, PADDING_BYTES, PADDING_WORDS } from './counter.js';

//  byte 0, written by the writer     byte 128, written by the reader
//  ┌──────────┬─────────────────────┬───────────┬────────────┬───────┬──────────┬─────┐
//  │ sequence │ ...                 │ row limit │ byte limit │ flags │ received │ ... │
//  └──────────┴─────────────────────┴───────────┴────────────┴───────┴──────────┴─────┘
const SEQUENCE = 0;
const ROW_LIMIT = PADDING_WORDS;
const BYTE_LIMIT = PADDING_WORDS + 1;
const FLAGS = PADDING_WORDS + 2;
const RECEIVED = PADDING_WORDS + 3;
const SLOT_BYTES = 2 * PADDING_BYTES;

/** Keeps a limit within 2^31 of its counter even after the largest commit overshoots it. */
const MAX_CREDIT = 2 ** 29;

const clamp = (credit: number): number => Math.max(-MAX_CREDIT, Math.min(MAX_CREDIT, Math.ceil(credit)));

/**
 * What the two ends of a link share about one topic: how many refs the writer has sent, and how much more the
 * reader will take. Credit is a pair of running totals, so the ends never write the same word.
 */
export class Slot {
  private readonly words: Int32Array;
  /** What this end has counted: sent, for the writer; received, for the reader. */
  private rows = COUNTER_ORIGIN;
  private bytes = COUNTER_ORIGIN;

  static allocate(count: number): SharedArrayBuffer {
    const buffer = new SharedArrayBuffer(count * SLOT_BYTES);
    for (let id = 0; id < count; id++) {
      const { words } = new Slot(buffer, id);
      words[SEQUENCE] = words[ROW_LIMIT] = words[BYTE_LIMIT] = COUNTER_ORIGIN;
    }
    return buffer;
  }

  constructor(
    buffer: SharedArrayBuffer,
    readonly id: number,
  ) {
    this.words = new Int32Array(buffer, id * SLOT_BYTES, SLOT_BYTES / 4);
  }

  /** Takes the next sequence. The notification that carries it publishes this store. */
  nextSequence(): number {
    return (this.words[SEQUENCE] = (this.words[SEQUENCE] + 1) | 0);
  }

  count(rows: number, bytes: number): void {
    this.rows = (this.rows + rows) | 0;
    this.bytes = (this.bytes + bytes) | 0;
  }

  /** Plain loads save two atomics a write. A stale "yes" overshoots by a commit, and a "no" is checked again. */
  hasCredit(): boolean {
    const { words } = this;
    return (
      (((words[ROW_LIMIT] - this.rows) | 0) > 0 && ((words[BYTE_LIMIT] - this.bytes) | 0) > 0) ||
      (this.rowCredit() > 0 && this.byteCredit() > 0)
    );
  }

  rowCredit(): number {
    return (Atomics.load(this.words, ROW_LIMIT) - this.rows) | 0;
  }

  byteCredit(): number {
    return (Atomics.load(this.words, BYTE_LIMIT) - this.bytes) | 0;
  }

  /**
   * The reader offers room beyond what it has received, and learns whether the writer should be told. An offer
   * that still covers half the room is left alone, because each store costs the writer a cache miss.
   */
  grant(rows: number, bytes: number): boolean {
    const rowsChanged = this.raise(ROW_LIMIT, this.rows, clamp(rows));
    return this.raise(BYTE_LIMIT, this.bytes, clamp(bytes)) || rowsChanged;
  }

  private raise(limit: number, received: number, room: number): boolean {
    const offered = (this.words[limit] - received) | 0;
    if (offered === room || (offered < room && offered * 2 > room)) return false;
    Atomics.store(this.words, limit, (received + room) | 0);
    return true;
  }

  /** Hints from the reader that must reach a writer too busy to read its messages. Read with a plain load. */
  get flags(): number {
    return this.words[FLAGS];
  }

  /** Whether the reader has vouched for its flags since it received the writer's last row. Read them after this. */
  get flagsAreCurrent(): boolean {
    return Atomics.load(this.words, RECEIVED) === this.rows;
  }

  /** The reader says that its flags take in all it has received, and learns whether the writer should be told. */
  vouchForFlags(): boolean {
    return Atomics.exchange(this.words, RECEIVED, this.rows) !== this.rows;
  }

  setFlag(flag: number, on: boolean): void {
    if (((this.flags & flag) !== 0) !== on) Atomics.xor(this.words, FLAGS, flag);
  }
}
