import { performance } from 'node:perf_hooks';
import { RingsideError } from '../../data/src/index.js';
import { newToken, type Context } from './context.js';
import { AFTER_FAILURE } from './setbacks.js';
import type { Lease, Pin, Space, SpaceState, Verdict } from './store/store.js';
import { controllerUnder, pause, persist } from './waiting.js';

/** Reports in each `leaseTimeout`, so that several may fail before a lease does. */
const REPORTS = 5;
/** Between reports when they have begun to fail, or while writers wait for them. */
const URGENT = 50;

/** One holding of a lease. */
export interface Tenure {
  readonly lease: Lease;
  /** What was stored under its name when it was granted. */
  readonly value: string | undefined;
  /** Aborted when the job is to end, which it may do in good order unless the lease is also `lost`. */
  readonly ending: AbortSignal;
  readonly lost: AbortSignal;
  /** For a job that Redis has told. */
  lose(): void;
}

/** Work that one replica at a time does for all. */
export interface Job {
  /** That of its lease. */
  readonly name: string;
  /** Whether it counts when work is spread over the replicas. */
  readonly isHeavy: boolean;
  /** `false` while handing it over would make it repeat or miss something. */
  readonly isMovable?: boolean;
  /** The lease is given up when this settles, and claimed again if the job is still wanted. */
  run(tenure: Tenure): Promise<void>;
}

/** `heldBy` is the subscriber that keeps it from moving, if one does. */
type PinReading = Omit<Pin, 'name'> & { readonly heldBy?: string };

interface Claim {
  readonly lease: Lease;
  running?: { readonly tenure: Tenure; readonly end: () => void; readonly done: Promise<void> };
  expiry?: NodeJS.Timeout;
  /** Another replica had it at the last report. */
  denied?: boolean;
}

/** Reports to one space, again and again, and so keeps this replica's leases, pins and listings there. */
export class Presence<State extends SpaceState> {
  state: State | undefined = undefined;
  /** Why the last report failed, and since when they have. */
  trouble: { readonly error: RingsideError; readonly since: number } | undefined = undefined;
  /** Called after each report, whether or not it failed. */
  onReport: () => void = () => undefined;
  onSend: () => void = () => undefined;
  listings: () => readonly string[] = () => [];
  isUrgent: () => boolean = () => false;
  /** A report counts as made once this has resolved. */
  onState: (state: State) => Promise<void> | void = () => undefined;
  private readonly wanted = new Set<Job>();
  private readonly claims = new Map<Job, Claim>();
  private readonly pins = new Map<string, () => PinReading>();
  /** What each pin was last called in a report. Writers that wait for it on other replicas know it only by that. */
  private readonly aliases = new Map<string, string>();
  private releases: Lease[] = [];
  private unpins: string[] = [];
  private timer: NodeJS.Timeout | undefined;
  private reporting: Promise<unknown> = Promise.resolve();
  private upcoming: Promise<State> | undefined;

  constructor(
    private readonly space: Space<State>,
    private readonly context: Context,
  ) {
    context.closed.addEventListener('abort', () => clearTimeout(this.timer));
  }

  want(job: Job): void {
    if (this.wanted.has(job)) return;
    this.wanted.add(job);
    this.claim(job);
  }

  /** Resolves once the job has ended here. */
  async drop(job: Job): Promise<void> {
    const claim = this.claims.get(job);
    this.wanted.delete(job);
    if (!claim) return;
    if (!claim.running) return this.release(job, claim);
    claim.running.end();
    await claim.running.done;
  }

  /** Whether it wants the job, and does not know yet if it will get it. */
  awaits(job: Job): boolean {
    const claim = this.claims.get(job);
    return claim !== undefined && !claim.running && !claim.denied && !this.trouble;
  }

  /** It is renewed with each report, until `unpin` or `leavePin`. */
  pin(name: string, read: () => PinReading): void {
    const isNew = !this.pins.has(name);
    this.pins.set(name, read);
    this.unpins = this.unpins.filter((other) => other !== name);
    if (isNew) this.poke();
  }

  unpin(name: string): void {
    this.pins.delete(name);
    this.unpins.push(this.aliases.get(name) ?? name);
    this.aliases.delete(name);
    this.poke();
  }

  /** It stays for its `ttl`, unless another replica takes it over. */
  leavePin(name: string): void {
    this.pins.delete(name);
    this.aliases.delete(name);
  }

  /** Has a report made soon. */
  readonly poke = (): void => void this.report().catch(() => undefined);

  /** Makes a report that begins after this call. */
  report(): Promise<State> {
    if (this.upcoming) return this.upcoming;
    const upcoming = this.reporting.then(() => {
      this.upcoming = undefined;
      return this.send();
    });
    this.reporting = upcoming.catch(() => undefined);
    return (this.upcoming = upcoming);
  }

  /** As `report`, for as long as it takes. */
  current(signal: AbortSignal): Promise<State> {
    return persist(
      () => this.report(),
      signal,
      () => undefined,
    );
  }

  /** Gives up all that it has, as far as Redis can be told. */
  async leave(): Promise<void> {
    this.wanted.clear();
    await Promise.all([...this.claims.keys()].map((job) => this.drop(job)));
    this.listings = () => [];
    await this.report().catch(() => undefined);
  }

  /** Until the next report. A connection that is back has one made at once, so a long outage needs few tries. */
  private get delay(): number {
    const { trouble } = this;
    const usual = this.context.settings.leaseTimeout / REPORTS;
    if (trouble) return Math.min(usual, URGENT + (performance.now() - trouble.since) / 2);
    return this.isUrgent() ? Math.min(usual, URGENT) : usual;
  }

  private async send(): Promise<State> {
    const { replica, workload, settings, closed } = this.context;
    const ttl = settings.leaseTimeout;
    closed.throwIfAborted();
    clearTimeout(this.timer);
    const claims = [...this.claims].filter(([, { running }]) => !running?.tenure.lost.aborted);
    const pins = this.readPins();
    const [releases, unpins, listings] = [[...this.releases], [...this.unpins], this.listings()];
    const { load } = workload;
    const sentAt = performance.now();
    this.onSend();
    try {
      const state = await this.space.report({
        replica,
        ttl,
        load,
        claims: claims.map(([, { lease, running }]) => ({ ...lease, held: running !== undefined })),
        releases,
        pins,
        unpins,
        listings,
      });
      closed.throwIfAborted();
      this.releases = this.releases.filter((lease) => !releases.includes(lease));
      this.unpins = this.unpins.filter((name) => !unpins.includes(name));
      this.state = state;
      claims.forEach(([job, claim], n) => {
        if (this.claims.get(job) === claim) this.take(job, claim, state.verdicts[n], sentAt + ttl, load);
      });
      await this.onState(state);
      this.trouble = undefined;
      return state;
    } catch (error) {
      if (error instanceof RingsideError) this.trouble = { error, since: this.trouble?.since ?? sentAt };
      throw error;
    } finally {
      const isNeeded = this.trouble || this.claims.size + this.pins.size + listings.length > 0;
      if (isNeeded && !closed.aborted) this.timer = setTimeout(this.poke, this.delay);
      if (!closed.aborted) this.onReport();
    }
  }

  /** Redis takes a report's unpins and pins in one step, so a pin that changes its name never lets go. */
  private readPins(): Pin[] {
    return Array.from(this.pins, ([key, read]) => {
      const { id, ttl, heldBy } = read();
      const name = heldBy === undefined ? key : `subscriber "${heldBy}" on ${key}`;
      const last = this.aliases.get(key) ?? name;
      if (last !== name && !this.unpins.includes(last)) this.unpins.push(last);
      this.aliases.set(key, name);
      return { name, id, ttl };
    });
  }

  /** Redis's time for the lease began after the report was sent, so it ends here first. */
  private take(job: Job, claim: Claim, { state, value }: Verdict, expiresAt: number, load: number): void {
    const { workload, settings } = this.context;
    const now = performance.now();
    claim.denied = state === 'denied';
    if (claim.denied) return claim.running?.tenure.lose();
    // Granted before a freeze, it may be another's by now.
    if (!claim.running && expiresAt <= now) return this.poke();
    const running = (claim.running ??= this.start(job, claim, value));
    clearTimeout(claim.expiry);
    claim.expiry = setTimeout(() => running.tenure.lose(), expiresAt - now).unref();
    const mayYield =
      job.isHeavy &&
      job.isMovable !== false &&
      load === workload.load &&
      now - workload.yieldedAt > settings.leaseTimeout / 2;
    if (state !== 'yield' || !mayYield) return;
    workload.yieldedAt = now;
    running.end();
  }

  private start(job: Job, claim: Claim, value: string | undefined): NonNullable<Claim['running']> {
    const { workload, setbacks, logger, closed } = this.context;
    const lost = controllerUnder(closed);
    const ending = controllerUnder(lost.signal);
    const lose = (): void =>
      lost.abort(new RingsideError('LEASE_LOST', `This replica no longer has the lease of ${job.name}.`));
    const tenure = { lease: claim.lease, value, ending: ending.signal, lost: lost.signal, lose };
    const run = async (): Promise<void> => {
      workload.add(job);
      const startedAt = performance.now();
      let failed = false;
      try {
        await job.run(tenure);
      } catch (thrown) {
        failed = !ending.signal.aborted;
        if (failed) setbacks.note(job.name, thrown, startedAt);
      }
      if (lost.signal.aborted && !closed.aborted && job.isHeavy)
        logger.warn(`This replica has lost the lease of ${job.name}.`);
      lose();
      workload.delete(job);
      this.release(job, claim);
      void pause(failed ? AFTER_FAILURE : 0, closed).then(() => this.claim(job));
    };
    return { tenure, end: () => ending.abort(), done: Promise.resolve().then(run) };
  }

  private claim(job: Job): void {
    if (!this.wanted.has(job) || this.claims.has(job)) return;
    this.claims.set(job, { lease: { name: job.name, token: newToken() } });
    this.poke();
  }

  private release(job: Job, claim: Claim): void {
    clearTimeout(claim.expiry);
    this.claims.delete(job);
    this.releases.push(claim.lease);
    this.poke();
  }
}
