import { once } from 'node:events';
import { MAX_COMMIT_BYTES, RingsideError, toError, type Rows } from '../../../data/src/index.js';
import type { Route } from '../cluster.js';
import type { SourceEntry } from '../source-entry.js';
import { Gate, type Writer } from '../write/gate.js';
import { LocalDestination } from '../write/local.js';
import type { BootstrapProvider } from './bootstrap-provider.js';
import { partlyLoaded, Runner, type RunnerServices } from './runner.js';
import { compileMatcher, definitionOf, sourceAmong } from './context.js';

/** In a cluster, so many bytes of rows are stored in one commit with the bootstrap's end. */
const MAX_ATOMIC_BYTES = 8 * 2 ** 20;

/** One attempt of a bootstrap provider. */
export class BootstrapRunner extends Runner {
  private readonly controller = new AbortController();
  private readonly writer: Writer = { patient: true, waiting: 0 };
  /** Its own way in, past the live writes that wait for it. */
  private readonly gates = new Map<SourceEntry, Gate>();
  /** The rows of an append-only source, and of any in a cluster, may be there for good, so they are loaded once all have come. */
  private kept: [SourceEntry, Rows][] = [];
  private keptBytes = 0;
  private loading = Promise.resolve();
  /** Its sources have been told how it ended. */
  private isOver = false;

  constructor(
    name: string,
    sources: readonly SourceEntry[],
    private readonly provider: BootstrapProvider,
    services: RunnerServices,
  ) {
    super(name, sources, services);
  }

  protected override get owner(): string {
    return `Bootstrap provider "${this.name}"`;
  }

  protected async run(): Promise<void> {
    const { sources, route, services } = this;
    const { signal } = this.controller;
    if (sources.every(({ isLoaded }) => isLoaded)) return;
    for (const [n, source] of sources.entries())
      this.gates.set(
        source,
        route?.gates[n] ?? new Gate(new LocalDestination(source.topic, true), services.sequencer),
      );
    const spoilt = sources.find(({ isPartlyLoaded }) => isPartlyLoaded);
    if (spoilt) throw partlyLoaded(spoilt);
    let hasReturned = false;
    try {
      for (const source of sources) source.beginBootstrap();
      if (route) await this.startAfresh(route);
      signal.throwIfAborted();
      const anchors = sources.flatMap(({ feeders }) =>
        feeders.flatMap(({ anchor }) => anchor?.dropped ?? []),
      );
      if (anchors.length > 0) await Promise.race([Promise.all(anchors), once(signal, 'abort')]);
      signal.throwIfAborted();
      await this.provider.run({
        definitions: sources.map(({ topic }) => definitionOf(topic.schema)),
        signal,
        matcher: async (source, filter) =>
          compileMatcher(this.owner, sourceAmong(this.owner, sources, source).topic.stager, filter),
        load: async (source, rows) => {
          if (hasReturned || signal.aborted)
            throw signal.reason ?? new RingsideError('CLOSED', `${this.owner} has ended.`);
          await this.load(sourceAmong(this.owner, sources, source), rows);
        },
      });
      signal.throwIfAborted();
      hasReturned = true;
      if (!route || this.keptBytes > MAX_ATOMIC_BYTES) await this.loadKept();
      await Promise.all(Array.from(this.gates.values(), (gate) => gate.flushed()));
      signal.throwIfAborted();
      if (route) await this.finish(route);
      this.isOver = true;
      for (const source of sources) source.endBootstrap();
    } catch (thrown) {
      // Whatever a provider makes of being stopped, it has not failed.
      if (signal.aborted) throw signal.reason;
      const partial = sources.find(({ isPartlyLoaded }) => isPartlyLoaded);
      const error = partial ? partlyLoaded(partial, toError(thrown)) : toError(thrown);
      this.abandon(error);
      throw error;
    }
  }

  protected abort(): void {
    // Rows that cannot be taken back are better finished.
    if (!this.sources.some(({ isPartlyLoaded }) => isPartlyLoaded)) void this.kill();
  }

  protected kill(): Promise<void> {
    this.abandon(new RingsideError('STOPPED', `${this.owner} was stopped.`));
    return Promise.resolve();
  }

  send(): void {}

  protected processed(): void {}

  /**
   * A provider's offset names the sources that were empty before its first attempt. Until one of those has had a live
   * write, all its rows are a failed attempt's.
   */
  private async startAfresh(route: Route): Promise<void> {
    const unloaded = this.sources.filter(({ isLoaded }) => !isLoaded);
    const wereEmpty = route.offset?.split(',');
    if (wereEmpty)
      return this.takeBack(
        unloaded.filter(({ name, topic }) => wereEmpty.includes(name) && topic.log.sequence === 0),
      );
    const empty = unloaded.filter(({ topic }) => topic.tableRows === 0);
    await route.commit({ parts: [], note: { offset: empty.map(({ name }) => name).join() } });
  }

  /** With the rows that it has kept, so that a replica that dies leaves all of them or none. */
  private async finish(route: Route): Promise<void> {
    const parts = this.kept
      .splice(0)
      .filter(([, rows]) => rows.end > 0)
      .map(([source, rows]) => ({ topic: (this.gates.get(source) as Gate).destination, rows }));
    await route.commit({ parts, silent: true, note: { ready: true } });
    await this.shown();
  }

  /** It does not wait for the provider, which may return only when another attempt is under way. */
  private abandon(error: Error): void {
    if (this.isOver) return;
    this.isOver = true;
    this.kept = [];
    this.controller.abort();
    for (const gate of this.gates.values()) gate.refuse(this.controller.signal.reason as Error, true);
    for (const source of this.sources) source.endBootstrap(error, true);
  }

  private async load(source: SourceEntry, input: unknown): Promise<void> {
    const rows = source.topic.stager.rows(input);
    if (source.isLoaded) return;
    source.bootstrap?.add(rows.end);
    if (source.topic.schema.keyed && !this.route) return this.commit(source, rows);
    this.kept.push([source, rows]);
    if ((this.keptBytes += rows.bytes) > MAX_COMMIT_BYTES) await this.loadKept();
    else await source.source.paced(rows.end);
  }

  private async loadKept(): Promise<void> {
    const kept = this.kept.splice(0).filter(([, rows]) => rows.end > 0);
    for (const [source] of kept) source.isPartlyLoaded = !source.topic.schema.keyed;
    // Loads that are not awaited one by one must still keep their order.
    this.loading = this.loading.then(async () => {
      for (const [source, rows] of kept) await this.commit(source, rows);
    });
    await this.loading;
  }

  private async commit(source: SourceEntry, rows: Rows): Promise<void> {
    this.controller.signal.throwIfAborted();
    const gate = this.gates.get(source) as Gate;
    if (rows.end > 0)
      await gate.submit({ parts: [{ topic: gate.destination, rows }], silent: true }, [gate], this.writer);
    await source.source.paced(rows.end + 1);
  }
}
