import type { Entry } from '../../../core/src/replicating.js';
import type { Ledger } from '../ledger.js';

/** The stream of each entry, and the entries of each stream. Both follow merges. */
export class Homes {
  private readonly byEntry = new Map<Entry, Ledger>();
  private readonly byStream = new Map<string, Set<Entry>>();

  get entries(): Entry[] {
    return [...this.byEntry.keys()];
  }

  get ledgers(): Set<Ledger> {
    return new Set(Array.from(this.byEntry.values(), ({ latest }) => latest));
  }

  of(entry: Entry): Ledger | undefined {
    return this.byEntry.get(entry)?.latest;
  }

  in(ledger: Ledger): Entry[] {
    const streams = new Set([ledger.name, ...ledger.manifest.merged]);
    return [...streams]
      .flatMap((stream) => [...(this.byStream.get(stream) ?? [])])
      .filter((entry) => this.of(entry) === ledger);
  }

  set(entry: Entry, ledger: Ledger): void {
    if (this.byEntry.get(entry) === ledger) return;
    this.delete(entry);
    this.byEntry.set(entry, ledger);
    this.byStream.set(ledger.name, (this.byStream.get(ledger.name) ?? new Set<Entry>()).add(entry));
  }

  delete(entry: Entry): void {
    const home = this.byEntry.get(entry);
    if (home) this.byStream.get(home.name)?.delete(entry);
    this.byEntry.delete(entry);
  }
}
