import type { WorkerContext } from '../../../core/src/worker/public.js';
import { RingsideError, type ErrorCode } from '../../../data/src/index.js';
import { Follower, type Progress } from './follower.js';
import { digestOf, prepare, type Inspection } from './inspection.js';
import type { Ledger } from './ledger.js';
import type { Mirror } from './mirror.js';
import type { SourceSettings } from './options.js';
import { OutOfStep } from './out-of-step.js';
import { identify, obstacle, PermanentSlot } from './permanent-slot.js';
import { offsetsOf, parsePosition, printPosition, type Origin } from './place.js';
import { configure } from './replication.js';
import type { Matcher } from './rows.js';
import { quote } from './quote.js';
import { TransactionReader } from './transactions.js';

/** How often the position is stored while only other tables are written. */
const IDLE_INTERVAL = 1000;
const BAD_ROW: readonly ErrorCode[] = ['INVALID_ROW', 'FILTER_FAILED', 'EXPRESSION_FAILED'];

const removal = (slot: string): string => `To remove it for good, run \`npx ringside drop-slot ${slot}\`.`;

/** One connection to a cluster's permanent slot. It goes on from the stored place, and copies only what it must. */
export class ClusterFollower extends Follower {
  private readonly slot: PermanentSlot;
  private digests = new Map<string, string>();
  private timeout = 0;

  constructor(
    context: WorkerContext<SourceSettings>,
    matchers: readonly (Matcher | undefined)[],
    progress: Progress,
    private readonly ledger: Ledger,
  ) {
    super(context, matchers, progress);
    this.slot = new PermanentSlot(ledger.slot, context.data.owner, this.session);
  }

  protected override stalled(reason: string): void {
    this.context.warn(`${reason}, so it has disconnected until there is room. Its slot keeps the WAL.`);
  }

  /** It returns if it has to connect again, to follow tables that it has just copied. */
  protected override async follow(): Promise<void> {
    const { context, session, replication, slot, ledger, progress } = this;
    await this.connect(session);
    if ((await slot.take(() => this.prove())) > 0)
      context.warn(`It has ended the sessions that an earlier run had left on slot "${slot.name}".`);
    const inspection = await prepare(session, context.data, context.definitions);
    const mirrors = this.mirrorsOf(inspection);
    this.digests = new Map(mirrors.map(({ source }, n) => [source, digestOf(inspection, n)]));
    await this.connect(replication);
    await slot.enlist(replication);
    this.timeout = await configure(replication);
    const server = await identify(replication);
    const found = await slot.read(server.origin, ledger.place);
    const former = ledger.place.slot;
    if (former !== slot.name) this.warnOfCopy(`Slot "${former}" is no longer used. ${removal(former)}`);
    else if (Object.keys(ledger.place.tables).length > 0) {
      const reason = obstacle(ledger.place, found, server);
      if (reason) this.warnOfCopy(`Replication slot "${slot.name}" ${reason}.`);
    } else if (found && !ledger.place.origin)
      this.warnOfCopy(`Replication slot "${slot.name}" exists, but no position is stored for it.`);
    const kept = this.inStep(mirrors);
    const others = mirrors.filter((mirror) => !kept.includes(mirror));

    if (!found || kept.length === 0) await this.startOver(inspection, mirrors, server.origin, !!found);
    else if (others.length > 0) return this.catchUp(inspection, kept, others, found.confirmed);
    else this.anchor();
    const reader = this.read(inspection, mirrors, kept.length > 0 ? found?.confirmed : undefined);
    await this.becomeReady();
    ledger.update({ loading: undefined });
    progress.provided = [];
    this.watchCatalog(inspection.fingerprint);
    await this.store(reader);
  }

  private warnOfCopy(reason: string): void {
    this.context.warn(`${reason} The tables are copied again, and subscribers get the difference.`);
    this.ledger.forget();
  }

  /** Gives those that the slot's stream alone keeps right, and leaves only them in the place. */
  private inStep(mirrors: readonly Mirror[]): Mirror[] {
    const { ledger, digests, progress, context } = this;
    const stored = new Map(Object.entries(ledger.place.tables));
    const known = mirrors.filter(({ source }) => stored.has(source) && !progress.unloaded.includes(source));
    const kept = known.filter(({ source }) => stored.get(source) === digests.get(source));
    for (const { source } of known.filter((mirror) => !kept.includes(mirror)))
      context.warn(
        `Source "${source}" has other columns or another filter than before, or its table or publication has been altered. It is copied again, and subscribers get the difference.`,
      );
    ledger.update({ tables: this.tablesOf(kept) });
    return kept;
  }

  private tablesOf(mirrors: readonly Mirror[]): Record<string, string> {
    return Object.fromEntries(mirrors.map(({ source }) => [source, String(this.digests.get(source))]));
  }

  private anchor(): void {
    if (!this.progress.anchored) this.context.anchor(this.ledger.offset);
    this.progress.anchored = true;
  }

  /** A commit waits for bootstrap providers, so they have to go first. What they read may then be too old to stand for a copy. */
  private prove(): Promise<void> {
    this.anchor();
    this.progress.provided = [];
    return this.ledger.prove(this.ending.signal);
  }

  /** Makes the slot anew, and copies from its snapshot. */
  private async startOver(
    { mappings }: Inspection,
    mirrors: readonly Mirror[],
    origin: Origin,
    exists: boolean,
  ): Promise<void> {
    const { ledger, slot, replication, progress } = this;
    const wasFollowed = ledger.place.position > 0n;
    // Rows may have been loaded under an offset that is gone.
    ledger.update({ tables: {}, position: 0n, ...(exists && !ledger.place.origin && { loading: true }) });
    // From here on, no run may take the new slot for the one that the old position was in.
    if (exists || wasFollowed) await this.prove();
    if (exists) await replication.query(`DROP_REPLICATION_SLOT ${quote(slot.name)}`);
    const { position, snapshot } = await this.createSlot(replication, slot.name);
    this.context.warn(
      `It has created replication slot "${slot.name}", which keeps WAL while no replica runs. ${removal(slot.name)}`,
    );
    await this.enterSnapshot(snapshot, mappings);
    const provided = mirrors.filter(({ source }) => progress.provided.includes(source));
    const tables = this.tablesOf(provided);
    ledger.update({ slot: slot.name, origin, position: parsePosition(position), tables });
    this.anchor();
    await this.copyBeside(provided, mirrors);
  }

  /**
   * Brings `kept` up to a new snapshot by the stream, and copies `others` from that. Their publications must not be named
   * until then, since Postgres fails on one that did not exist when a change was made.
   */
  private async catchUp(
    inspection: Inspection,
    kept: readonly Mirror[],
    others: readonly Mirror[],
    confirmed: bigint,
  ): Promise<void> {
    const { progress, ledger } = this;
    const lender = this.newSession(true);
    await this.connect(lender);
    await this.slot.enlist(lender);
    await configure(lender);
    const { position, snapshot } = await this.createSlot(lender);
    await this.enterSnapshot(
      snapshot,
      others.map(({ mapping }) => mapping),
    );
    await lender.close();
    this.anchor();
    const end = parsePosition(position);
    await this.store(this.read(inspection, kept, confirmed), end);
    ledger.update({ position: end });
    const provided = others.filter(({ source }) => progress.provided.includes(source));
    await this.copyBeside([...kept, ...provided], [...kept, ...others]);
    await this.becomeReady();
  }

  /** Copies all but `inStep`, after which `all` are. */
  private async copyBeside(inStep: readonly Mirror[], all: readonly Mirror[]): Promise<void> {
    const { ledger, progress } = this;
    const copied = all.filter((mirror) => !inStep.includes(mirror));
    const fresh = copied.filter(({ source }) => progress.unloaded.includes(source));
    // A load takes no row away, so what a killed replica had loaded is replaced as well.
    const stale = ledger.place.loading ? copied : copied.filter((mirror) => !fresh.includes(mirror));
    if (fresh.length > 0) {
      ledger.update({ loading: true });
      await this.stalls.during(ledger.record());
    }
    const place = { ...ledger.place, tables: this.tablesOf(all) };
    await this.copy(fresh, stale, offsetsOf(place)(place.position));
    ledger.place = place;
    progress.provided = [];
  }

  /** `confirmed` is the slot's own position, if that is not the place's. */
  private read(inspection: Inspection, mirrors: readonly Mirror[], confirmed?: bigint): TransactionReader {
    const { ledger, timeout } = this;
    const { position } = ledger.place;
    const floor = confirmed ?? position;
    const publications = mirrors.map(
      ({ mapping }) => inspection.published[inspection.mappings.indexOf(mapping)].name,
    );
    // Postgres itself passes over the transactions before the position that it is given.
    const start = { name: this.slot.name, position: printPosition(position), timeout };
    const stream = this.openStream(start, [...new Set(publications)]);
    // An older position would move the slot back.
    stream.confirmed = () => (ledger.stored > floor ? ledger.stored : floor);
    return new TransactionReader(stream, mirrors);
  }

  /** Writes each transaction with its position, up to `end`. It waits for room, and never for Redis. */
  private async store(reader: TransactionReader, end?: bigint): Promise<void> {
    const { ledger, ending } = this;
    const offsetAt = offsetsOf(ledger.place);
    const idle = end === undefined ? this.recordWhenIdle(reader) : undefined;
    let written = 0n;
    try {
      while (await reader.next(end)) {
        const { position } = reader;
        await this.commit(reader, offsetAt(position));
        written = position;
      }
    } catch (error) {
      // The slot would bring a bad row again for ever, while a copy succeeds once the row is mended.
      if (!ending.signal.aborted && error instanceof RingsideError && BAD_ROW.includes(error.code))
        throw new OutOfStep(error.message, error.details.source ? [String(error.details.source)] : undefined);
      throw error;
    } finally {
      clearInterval(idle);
      if (written > ledger.place.position) ledger.update({ position: written });
    }
  }

  /** The slot advances only to what is stored, so that a slot which is further on always shows a loss. */
  private recordWhenIdle({ stream }: TransactionReader): NodeJS.Timeout {
    const { ledger } = this;
    let isWriting = false;
    return setInterval(() => {
      if (isWriting || stream.inTransaction || stream.done <= ledger.place.position) return;
      isWriting = true;
      ledger.update({ position: stream.done });
      ledger.record().then(
        () => (isWriting = false),
        (error: unknown) => this.ending.abort(error),
      );
    }, IDLE_INTERVAL);
  }
}
