import type { StoredEntry, Stream } from './store/store.js';

/** What one read aims to bring, and what is kept for readers that are a little behind the first. */
const READ_BYTES = 2 * 2 ** 20;
const KEPT_BYTES = 8 * 2 ** 20;
const MAX_READ = 1024;
const ENTRY_BYTES = 256;

interface Owner {
  readonly stream: Stream;
  readonly generation: string | undefined;
  saw(entry: StoredEntry): void;
}

const sizeOf = ({ header, body }: StoredEntry): number => ENTRY_BYTES + header.length + body.length;

/** A stream's latest entries, so that all of a replica's readers fetch each once. */
export class Tail {
  private readonly entries = new Map<number, StoredEntry>();
  private readonly reads = new Map<number, Promise<StoredEntry[]>>();
  private bytes = 0;
  private count = 16;
  private wasUsed = false;

  constructor(private readonly owner: Owner) {}

  get(id: number): StoredEntry | undefined {
    return this.entries.get(id);
  }

  read(after: number): Promise<StoredEntry[]> {
    const read = this.reads.get(after) ?? this.fetch(after).finally(() => this.reads.delete(after));
    this.reads.set(after, read);
    return read;
  }

  /** An id may be used again in another generation, so only the present one's entries are kept. */
  keep(entry: StoredEntry): void {
    const { entries } = this;
    if (entry.generation !== this.owner.generation || entries.has(entry.id)) return;
    this.wasUsed = true;
    entries.set(entry.id, entry);
    this.bytes += sizeOf(entry);
    if (this.bytes <= KEPT_BYTES) return;
    for (const oldest of entries.values()) {
      if (this.bytes <= KEPT_BYTES / 2 || oldest === entry) break;
      entries.delete(oldest.id);
      this.bytes -= sizeOf(oldest);
    }
  }

  /** Lets go of all, if nothing has come since the last call. */
  age(): void {
    if (!this.wasUsed) this.clear();
    this.wasUsed = false;
  }

  clear(): void {
    this.entries.clear();
    this.bytes = 0;
  }

  private async fetch(after: number): Promise<StoredEntry[]> {
    const entries = await this.owner.stream.read(after, this.count);
    const last = entries.at(-1);
    if (!last) return entries;
    const mean = entries.reduce((sum, entry) => sum + sizeOf(entry), 0) / entries.length;
    this.count = Math.max(1, Math.min(MAX_READ, entries.length * 4 + 16, Math.floor(READ_BYTES / mean)));
    for (const entry of entries) this.keep(entry);
    if (last.generation === this.owner.generation) this.owner.saw(last);
    return entries;
  }
}
