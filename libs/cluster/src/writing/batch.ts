import { performance } from 'node:perf_hooks';
import type { Chunk } from '../../../data/src/index.js';
import type { Stretch } from '../format/arrow-writer.js';
import type { Draft } from '../format/commits.js';
import type { OutboxDestination } from './destination.js';

/** Every replica applies an entry without giving its event loop back, so commits share one only up to these. */
const MAX_ROWS = 8192;
const MAX_BYTES = 2 ** 20;
const MAX_DRAFTS = 1024;

export interface Receipt {
  readonly promise: Promise<void>;
  readonly resolve: (value?: Promise<void>) => void;
  readonly reject: (error: Error) => void;
}

interface Share {
  rows: number;
  bytes: number;
}

function newReceipt(): Receipt {
  let settle!: Omit<Receipt, 'promise'>;
  const promise = new Promise<void>((resolve, reject) => (settle = { resolve, reject }));
  // Writers that never asked for it share it with those that did.
  promise.catch(() => undefined);
  return { promise, ...settle };
}

/** Commits that go to Redis as one entry. */
export class Batch {
  readonly drafts: Draft<OutboxDestination>[] = [];
  readonly shares = new Map<OutboxDestination, Share>();
  /** The app's writes have one for each source, since one source may refuse what another takes. */
  readonly receipts = new Map<OutboxDestination | undefined, Receipt>();
  readonly since = performance.now();
  /** That of its last commit to have one. */
  offset: string | undefined = undefined;
  rows = 0;
  bytes = 0;
  /** The last single rows, while the next may follow them in their chunk. */
  private open:
    { readonly run: { chunk: Chunk; start: number; end: number }; readonly share: Share } | undefined =
    undefined;

  get isFull(): boolean {
    return this.rows >= MAX_ROWS || this.bytes >= MAX_BYTES || this.drafts.length >= MAX_DRAFTS;
  }

  addRow(target: OutboxDestination, chunk: Chunk, at: number, bytes: number): void {
    const { open } = this;
    if (open?.run.chunk === chunk && open.run.end === at) {
      open.run.end++;
      return this.count(target, open.share, 1, bytes);
    }
    const run = { chunk, start: at, end: at + 1 };
    this.addPlain(target, run, bytes);
    this.open = { run, share: this.shareOf(target) };
  }

  /** A commit of one source with nothing but rows. Those that follow one another are stored as one. */
  addPlain(target: OutboxDestination, run: Stretch, bytes: number): void {
    const last = this.drafts.at(-1);
    const part = last && !last.remarks && last.parts.length === 1 ? last.parts[0] : undefined;
    if (part?.target === target && part.watermark === undefined) part.runs.push(run);
    else this.drafts.push({ parts: [{ target, runs: [run] }], remarks: undefined });
    this.charge(target, run.end - run.start, bytes);
  }

  charge(target: OutboxDestination, rows: number, bytes: number): void {
    this.open = undefined;
    this.count(target, this.shareOf(target), rows, bytes);
  }

  receipt(key: OutboxDestination | undefined): Promise<void> {
    const receipt = this.receipts.get(key) ?? newReceipt();
    this.receipts.set(key, receipt);
    return receipt.promise;
  }

  /** Gives its sources their room back. */
  release(): void {
    for (const [target, { rows, bytes }] of this.shares) target.release(rows, bytes);
    this.shares.clear();
  }

  private shareOf(target: OutboxDestination): Share {
    const share = this.shares.get(target) ?? { rows: 0, bytes: 0 };
    this.shares.set(target, share);
    return share;
  }

  private count(target: OutboxDestination, share: Share, rows: number, bytes: number): void {
    this.rows += rows;
    this.bytes += bytes;
    share.rows += rows;
    share.bytes += bytes;
    target.rows += rows;
    target.bytes += bytes;
  }
}
