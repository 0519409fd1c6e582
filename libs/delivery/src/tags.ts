import { isRun, type Run, type Signal, type Tag, type TagSource } from '../../data/src/index.js';
import { stamp } from './clock.js';
import type { LogBounds } from './log.js';

/** The changes after sequence `from`, up to `to`. */
interface Stretch {
  readonly from: number;
  to: number;
  readonly tag: Tag;
}

/** The tags of a topic's commits, by sequence. They lie beside the log, so that commits without one pay nothing. */
export class Tags implements TagSource {
  /** Those before this index have been let go. */
  private first = 0;
  private bytes = 0;

  constructor(
    private stretches: (Stretch | undefined)[] = [],
    readonly now: () => number = stamp,
  ) {}

  /** Answers whether the tag is new, rather than that of an earlier part of the same commit. */
  add(from: number, to: number, tag: Tag): boolean {
    const last = this.stretches.at(-1);
    if (last?.tag === tag && last.to === from) {
      last.to = to;
      return false;
    }
    this.stretches.push({ from, to, tag });
    this.bytes += tag.bytes;
    return true;
  }

  /** Of those up to `sequence`, which the log has let go, it keeps what fits: filtered and conflated changes outlive the log. */
  evict(sequence: number, { capacity, maxBytes }: LogBounds): void {
    const { stretches } = this;
    while (stretches.length - this.first > capacity || this.bytes > maxBytes) {
      const oldest = stretches[this.first] as Stretch;
      if (oldest.to > sequence) break;
      this.bytes -= oldest.tag.bytes;
      stretches[this.first++] = undefined;
    }
    if (this.first * 2 <= stretches.length) return;
    this.stretches = stretches.slice(this.first);
    this.first = 0;
  }

  find(sequence: number): Tag | undefined {
    const stretch = this.stretches.at(this.indexAfter(sequence - 1));
    return stretch && stretch.from < sequence ? stretch.tag : undefined;
  }

  /** Whether any of the `count` changes after `sequence` has a tag. */
  anyAmong(sequence: number, count: number): boolean {
    return (this.stretches.at(this.indexAfter(sequence))?.from ?? Infinity) < sequence + count;
  }

  /** How many changes after `sequence` have one and the same tag, or none. */
  alikeAfter(sequence: number): number {
    const stretch = this.stretches.at(this.indexAfter(sequence));
    if (!stretch) return Infinity;
    return (stretch.from > sequence ? stretch.from : stretch.to) - sequence;
  }

  capture(entries: readonly (Run | Signal)[]): Tags | undefined {
    const found = new Set<Stretch>();
    for (const entry of entries) {
      if (!isRun(entry) || entry.snapshot) continue;
      const end = entry.sequence + (entry.end - entry.start);
      for (
        let n = this.indexAfter(entry.sequence), next;
        (next = this.stretches.at(n)) && next.from < end;
        n++
      )
        found.add(next);
    }
    if (found.size === 0) return undefined;
    const now = this.now();
    return new Tags(
      [...found].sort((a, b) => a.from - b.from),
      () => now,
    );
  }

  /** That of the first stretch that ends after `sequence`. */
  private indexAfter(sequence: number): number {
    const { stretches } = this;
    let low = this.first;
    let high = stretches.length;
    if ((stretches.at(-1)?.to ?? 0) <= sequence) return high;
    while (low < high) {
      const middle = (low + high) >>> 1;
      if ((stretches[middle] as Stretch).to > sequence) high = middle;
      else low = middle + 1;
    }
    return low;
  }
}
