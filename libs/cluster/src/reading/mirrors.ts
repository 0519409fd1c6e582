import type { Entry, Subscriber, ViewEntry } from '../../../core/src/replicating.js';
import { RingsideError } from '../../../data/src/index.js';
import type { Context } from '../context.js';
import type { Deployment } from '../deploying/deployment.js';
import type { Ledger } from '../ledger.js';
import { Mirror } from './mirror.js';

/** Gives each of the app's topics that fits what is stored a mirror, and says which do not. */
export class Mirrors {
  readonly superseded = new Set<Entry>();
  private readonly byEntry = new Map<Entry, Mirror>();
  private hasStopped = false;

  constructor(
    private readonly deployment: Deployment,
    private readonly onChange: (error?: Error) => void,
    private readonly context: Context,
  ) {}

  get all(): Mirror[] {
    return [...new Set(this.byEntry.values())].filter(({ isOpen }) => isOpen);
  }

  /** Those that need one. */
  get missing(): Entry[] {
    if (this.hasStopped) return [];
    return this.context.catalog.all.filter((entry) => !this.of(entry) && this.deployment.fits(entry));
  }

  readonly of = (entry: Entry): Mirror | undefined => {
    const mirror = this.byEntry.get(entry);
    return mirror?.faces.has(entry) ? mirror : undefined;
  };

  /** Answers `false` if Redis trimmed or lost what one was reading, so that it must be called again. */
  async attach(): Promise<boolean> {
    const wanted = new Map<Ledger, Entry[]>();
    for (const entry of this.missing) {
      const home = this.deployment.homeOf(entry) as Ledger;
      if (!wanted.get(home)?.push(entry)) wanted.set(home, [entry]);
    }
    const opened = await Promise.all(Array.from(wanted, ([ledger, entries]) => this.open(ledger, entries)));
    return opened.every(Boolean);
  }

  /** Lets go of the dropped ones, and warns of those that another replica has taken from this one. */
  review(): void {
    const { deployment, superseded, context } = this;
    for (const [entry, mirror] of this.byEntry) {
      if (!entry.dropped) continue;
      mirror.remove(entry);
      this.byEntry.delete(entry);
    }
    for (const entry of new Set([...context.catalog.all, ...superseded])) {
      const isLeftOut =
        !entry.dropped && !this.of(entry) && deployment.homeOf(entry)?.version && !deployment.fits(entry);
      if (entry.kind === 'view') (entry as ViewEntry).outOfDate = Boolean(isLeftOut);
      if (!isLeftOut) superseded.delete(entry);
      else if (!superseded.has(entry)) this.supersede(entry);
    }
  }

  stop(): void {
    this.hasStopped = true;
    for (const mirror of this.all) mirror.close();
  }

  private supersede(entry: Entry): void {
    const { name, topic } = entry;
    const message =
      `Another replica has defined "${name}" in a way that this one cannot follow. ` +
      'It gets no changes here until no replica has that definition.';
    const error = new RingsideError('SUPERSEDED', message, { topic: name });
    this.superseded.add(entry);
    // Whoever asked for one that was refused has had the reason.
    if (!this.deployment.wasRefused(entry)) this.context.logger.warn(message);
    for (const { reader } of topic.feed.cursors()) (reader as Partial<Subscriber>).warn?.(error);
  }

  private async open(ledger: Ledger, entries: readonly Entry[]): Promise<boolean> {
    const mirror = new Mirror(ledger, entries, this.context);
    mirror.onChange = this.onChange;
    mirror.onLive = () => entries.forEach((entry) => this.byEntry.set(entry, mirror));
    try {
      await mirror.open();
    } catch (error) {
      if (error instanceof RingsideError && error.code === 'POSITION_EXPIRED') return false;
      throw error;
    }
    if (this.hasStopped || mirror.faces.size === 0) mirror.close();
    return true;
  }
}
