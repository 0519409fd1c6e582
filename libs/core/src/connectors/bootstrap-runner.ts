import { MAX_COMMIT_BYTES, RingsideError, toError, type Rows } from '../../../data/src/index.js';
import type { SourceEntry } from '../source-entry.js';
import { Gate, type Writer } from '../write/gate.js';
import { LocalDestination } from '../write/local.js';
import type { BootstrapProvider } from './bootstrap-provider.js';
import { definitionOf, sourceAmong } from './context.js';
import { Runner, type RunnerServices } from './runner.js';

/** One attempt of a bootstrap provider. */
export class BootstrapRunner extends Runner {
  private readonly controller = new AbortController();
  private readonly writer: Writer = { patient: true, waiting: 0 };
  /** Its own way in, past the live writes that wait for it. */
  private readonly gates = new Map<SourceEntry, Gate>();
  /** An append-only source's rows cannot be taken back, so they are loaded only once all have come. */
  private kept: [SourceEntry, Rows][] = [];
  private keptBytes = 0;
  private isPastReturn = false;

  constructor(
    name: string,
    sources: readonly SourceEntry[],
    private readonly provider: BootstrapProvider,
    services: RunnerServices,
  ) {
    super(name, sources, services);
    for (const source of sources)
      this.gates.set(source, new Gate(new LocalDestination(source.topic, true), services.sequencer));
  }

  protected override get owner(): string {
    return `Bootstrap provider "${this.name}"`;
  }

  protected async run(): Promise<void> {
    const { sources } = this;
    const { signal } = this.controller;
    let isOver = false;
    try {
      for (const source of sources) source.beginBootstrap();
      await this.provider.run({
        definitions: sources.map(({ topic }) => definitionOf(topic.schema)),
        signal,
        load: async (source, rows) => {
          if (isOver || signal.aborted)
            throw signal.reason ?? new RingsideError('CLOSED', `${this.owner} has ended.`);
          await this.load(sourceAmong(this.owner, sources, source), rows);
        },
      });
      signal.throwIfAborted();
      isOver = true;
      await this.loadKept();
      await Promise.all(Array.from(this.gates.values(), (gate) => gate.flushed()));
      signal.throwIfAborted();
      for (const source of sources) source.endBootstrap();
    } catch (thrown) {
      isOver = true;
      const error = this.isPastReturn ? unrepeatable(toError(thrown)) : toError(thrown);
      for (const gate of this.gates.values()) gate.refuse(error, true);
      for (const source of sources) source.endBootstrap(error, !this.isPastReturn);
      throw error;
    }
  }

  protected abort(): void {
    // Rows that cannot be taken back are better finished.
    if (this.isPastReturn) return;
    this.controller.abort();
    for (const gate of this.gates.values()) gate.refuse(this.controller.signal.reason as Error, true);
  }

  protected kill(): Promise<void> {
    return Promise.resolve();
  }

  send(): void {}

  protected processed(): void {}

  private async load(source: SourceEntry, input: unknown): Promise<void> {
    const rows = source.topic.stager.rows(input);
    source.bootstrap?.add(rows.end);
    if (source.topic.schema.keyed) return this.commit(source, rows);
    this.kept.push([source, rows]);
    if ((this.keptBytes += rows.bytes) > MAX_COMMIT_BYTES) await this.loadKept();
    else await source.source.paced(rows.end);
  }

  private async loadKept(): Promise<void> {
    for (const [source, rows] of this.kept.splice(0)) {
      this.isPastReturn = true;
      await this.commit(source, rows);
    }
  }

  private async commit(source: SourceEntry, rows: Rows): Promise<void> {
    const gate = this.gates.get(source) as Gate;
    if (rows.end > 0)
      await gate.submit({ parts: [{ topic: gate.destination, rows }], silent: true }, [gate], this.writer);
    await source.source.paced(rows.end + 1);
  }
}

function unrepeatable(cause: Error): Error {
  const message = `${cause.message} Rows of an append-only source had been loaded, so it cannot be tried again.`;
  return new RingsideError('BOOTSTRAP_FAILED', message, { restart: 'no' }, { cause });
}
