import { newToken, type Context } from '../context.js';
import { mark } from '../deploying/define.js';
import type { Capture } from '../format/checkpoint.js';
import { encodeCommits } from '../format/commits.js';
import { hasViews } from '../format/manifest.js';
import type { Ledger } from '../ledger.js';
import type { Tenure } from '../presence.js';
import { Fold } from '../reading/fold.js';
import type { Checkpoint, StoredEntry } from '../store/store.js';
import { controllerUnder } from '../waiting.js';
import type { Archive } from './archive.js';
import type { Deaths } from './deaths.js';
import { Station } from './station.js';
import type { ViewThreads } from './view-threads.js';

/** The views take so much of the stream at a time, and what they make of it is one entry. */
const ROUND_BYTES = 2 ** 20;
/** Deadlines that fall closer together share a tick. */
const TICK_GAP = 10;

/**
 * Runs a stream's views, for its keeper. Each entry of results is stored with the id of the last entry that went into
 * it. A successor starts from a checkpoint, and throws away what the views make until they have passed that id.
 */
export class Computation {
  private readonly controller: AbortController;
  private readonly signal: AbortSignal;
  private readonly inputs: Fold;
  private readonly outputs: Fold;
  private readonly thread: number;
  private station: Station | undefined = undefined;
  /** The views' clock. A stream that was merged into this one may have been ahead of it. */
  private now = 0;
  private tickedAt = 0;
  private counter = 0;
  private readonly producer = newToken();
  /** The stream has the results of all entries up to this one. */
  private recorded = 0;
  /** Every result so far lies at or before this entry. */
  private resultsTo = 0;

  constructor(
    private readonly ledger: Ledger,
    private readonly tenure: Tenure,
    private readonly archive: Archive,
    private readonly threads: ViewThreads,
    private readonly deaths: Deaths,
    private readonly context: Context,
  ) {
    this.controller = controllerUnder(tenure.ending);
    this.signal = this.controller.signal;
    this.inputs = new Fold(ledger, { wants: ({ kind }) => kind === 'source' }, context, this.signal);
    this.outputs = new Fold(ledger, { wants: ({ kind }) => kind === 'view' }, context, this.signal);
    this.thread = threads.take(this.onDeath);
  }

  /** Goes on until the stream has no views left. If it is sealed, it gives all that must be handed on. */
  async run(): Promise<Capture | undefined> {
    const { ledger, inputs, archive } = this;
    try {
      await this.restore();
      while (hasViews(ledger.manifest) || hasViews(inputs.manifest)) {
        this.signal.throwIfAborted();
        if (inputs.applied < ledger.head) await this.round();
        else if (ledger.state.sealedTo !== undefined) return await this.capture();
        else await this.rest();
        if (archive.isDue({ id: inputs.applied, total: inputs.total }))
          archive.save(await this.capture()).catch(this.fail);
      }
      return undefined;
    } finally {
      this.controller.abort();
      await this.station?.close();
      await this.threads.giveBack(this.onDeath);
    }
  }

  private readonly fail = (cause: unknown): void => this.controller.abort(cause);

  private readonly onDeath = (cause: Error): void => {
    this.deaths.note(cause);
    this.fail(cause);
  };

  private async restore(): Promise<void> {
    const { inputs, outputs, ledger, signal } = this;
    const values = await ledger.persist((stream) => stream.values(), signal);
    this.recorded = Number(values[this.tenure.lease.name] ?? 0);
    this.resultsTo = (await ledger.current(signal)).head;
    let chosen: Checkpoint | undefined;
    await inputs.restore((all) => (chosen = all.at(-1)));
    await outputs.restore(() => chosen);
    this.followResults().catch(this.fail);
    await this.open(new Map());
  }

  private async followResults(): Promise<void> {
    for (;;) {
      await this.outputs.step();
      this.ledger.pulse.fire();
    }
  }

  private resultsAreIn(): Promise<void> {
    const id = Math.max(this.resultsTo, this.inputs.applied);
    return this.ledger.pulse.until(() => this.outputs.applied >= id, this.signal);
  }

  /** Starts the views of the manifest that `inputs` has come to, from these states and from any that it has just read. */
  private async open(kept: ReadonlyMap<string, Uint8Array>): Promise<void> {
    const { inputs, outputs, thread } = this;
    const states = new Map([...kept, ...((await inputs.blob?.states()) ?? [])]);
    const now = (this.now = Math.max(this.now, inputs.time, inputs.blob?.meta.now ?? 0));
    await this.resultsAreIn();
    const setup = { inputs, outputs, states, now, thread, stoppedBy: this.deaths.verdict };
    this.station = new Station(setup, this.threads, this.context);
    await this.flush(true);
  }

  private async round(): Promise<void> {
    const { inputs, ledger } = this;
    const { total } = inputs;
    let hasInput = false;
    do {
      const entry = await inputs.next();
      if (entry.kind === 'define') return this.redefine(entry, hasInput);
      await inputs.apply(entry);
      if (entry.kind === 'tick') this.station?.tick();
      hasInput ||= entry.kind === 'commits';
    } while (
      inputs.applied < ledger.head &&
      inputs.applied !== this.recorded &&
      inputs.total - total < ROUND_BYTES
    );
    await this.flush(hasInput);
  }

  private async redefine(entry: StoredEntry, hasInput: boolean): Promise<void> {
    await this.flush(hasInput);
    const { station } = this;
    const states = await this.save();
    this.station = undefined;
    await station?.close();
    await this.inputs.apply(entry);
    await this.open(states);
    // A new view may have started from an older one's rows, and a successor could not find those again once they change.
    await this.archive.save(await this.capture());
  }

  /** `isAwaited`: a writer may be waiting to hear that the views have had its commit, even if they made nothing of it. */
  private async flush(isAwaited: boolean): Promise<void> {
    const { ledger, tenure, producer, signal } = this;
    const station = this.station as Station;
    const input = this.inputs.applied;
    // When nothing more waits, the tables are weighed with the last results in them.
    if (input >= ledger.head) await this.resultsAreIn();
    const { drafts, readings } = await station.finish(signal);
    if (input <= this.recorded || (drafts.length === 0 && !readings && !isAwaited)) return;
    const entry = encodeCommits(drafts, ({ stored }) => stored.life, { input, readings });
    const { lease } = tenure;
    const append = { producer, counter: ++this.counter, lease, values: { [lease.name]: String(input) } };
    const result = await ledger.append({ ...append, ...entry, kind: 'results' }, signal);
    if (!('id' in result)) return (tenure.lose(), signal.throwIfAborted());
    station.published();
    this.deaths.clear();
    this.recorded = input;
    this.resultsTo = result.id;
  }

  /** Time reaches the views only as entries, so that a replay gives the same results. */
  private async rest(): Promise<void> {
    const { ledger, tenure, signal } = this;
    this.deaths.clear();
    const wait = Math.max((this.station as Station).due, this.tickedAt + TICK_GAP) - ledger.now();
    if (wait > 0) return ledger.pulse.next(signal, Math.ceil(wait));
    this.tickedAt = ledger.now();
    const result = await mark(ledger, { kind: 'tick', header: '', lease: tenure.lease }, signal);
    if (!('id' in result)) await ledger.current(signal);
  }

  private async save(): Promise<Map<string, Uint8Array>> {
    const states = await this.station?.save();
    this.signal.throwIfAborted();
    if (!states) throw new Error('The thread of its views has gone.');
    return states;
  }

  private async capture(): Promise<Capture> {
    const states = await this.save();
    await this.resultsAreIn();
    const sources = this.inputs.capture();
    const topics = [...sources.topics, ...this.outputs.capture().topics];
    return { ...sources, now: Math.max(this.now, sources.now), topics, states };
  }
}
