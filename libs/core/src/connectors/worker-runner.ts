import { join } from 'node:path';
import { RingsideError, toError, type Commit, type Note, type TopicRef } from '../../../data/src/index.js';
import { Doorbell } from '../../../ring/src/index.js';
import {
  allocateLink,
  allocateRing,
  assertWorkerEntry,
  locateWorkerModule,
  mostEager,
  WorkerHost,
  type Dispatcher,
  type DispatcherSettings,
  type WaitStrategy,
} from '../../../threads/src/index.js';
import type { Catalog } from '../catalog.js';
import { Inlet, type Credit } from '../inlet.js';
import type { SourceEntry } from '../source-entry.js';
import directory from '../worker/directory.cjs';
import type {} from '../worker/entry.js';
import type { Failure, FromWorker, ToWorker, WorkerSetup } from '../worker/protocol.js';
import type { Destination } from '../write/destination.js';
import type { LocalDestination } from '../write/local.js';
import type { WorkerConnector } from './connector.js';
import { Mailbox } from './mailbox.js';
import { Runner, type RunnerServices } from './runner.js';

export interface WorkerServices extends RunnerServices {
  readonly catalog: Catalog;
  readonly dispatcher: Dispatcher;
  readonly dispatcherSettings: DispatcherSettings;
}

const MAX_IN_PORT = 65_536;
const ENTRY = join(directory, 'entry.js');

function cloned(owner: string, what: string, value: unknown): unknown {
  try {
    return structuredClone(value);
  } catch (cause) {
    const message = `${owner}: ${what} cannot be sent to a thread. ${toError(cause).message}`;
    throw new RingsideError('INVALID_OPTION', message, {}, { cause });
  }
}

function failureOf(thrown: unknown): Failure {
  return {
    code: thrown instanceof RingsideError ? thrown.code : 'UNCONFIRMED',
    message: toError(thrown).message,
  };
}

/** Throws whatever would keep it from ever starting, and gives its module's URL. */
export function checkWorker(owner: string, { module, data }: WorkerConnector): string {
  const url = locateWorkerModule(owner, module);
  assertWorkerEntry(owner, ENTRY);
  cloned(owner, 'its `data`', data);
  return url;
}

/** A connector on a thread of its own. */
export class WorkerRunner extends Runner {
  private readonly messages = new Mailbox<unknown>(this.owner, (error) => this.fail(error));
  /** Ends each of the worker's subscriptions, by its id. */
  private readonly leavers = new Map<number, () => void>();
  private readonly unread = new Int32Array(new SharedArrayBuffer(4));
  private host?: WorkerHost<ToWorker, FromWorker>;
  private inlet?: Inlet<Destination & { readonly topic: Credit }>;
  private returned = false;
  /** In a cluster, that of its last commit. Commits that are stored together share one. */
  private receipt: Promise<void> | undefined = undefined;
  /** Why a commit has not been stored, until the worker has been told. */
  private failure: Failure | undefined = undefined;

  constructor(
    name: string,
    sources: readonly SourceEntry[],
    private readonly connector: WorkerConnector,
    private readonly module: string,
    protected override readonly services: WorkerServices,
  ) {
    super(name, sources, services);
  }

  protected async run(): Promise<void> {
    const { dispatcher, sequencer, dispatcherSettings } = this.services;
    const { sources, route } = this;
    const rings = sources.map(({ topic }) => ({
      ring: allocateRing(topic.schema.rows, topic.settings, 1),
      reader: 0,
    }));
    const link = allocateLink(rings, new Doorbell().buffer);
    const targets = sources.map(({ destination, topic }, n) => ({
      topic: route?.gates[n].destination ?? (destination as LocalDestination),
      layout: topic.schema.rows,
    }));
    const strategy = (): WaitStrategy => mostEager(sources.map(({ waitStrategy }) => waitStrategy));
    const inlet = new Inlet(link, targets, dispatcher, strategy, (received) => {
      const { postscript } = received;
      const commit =
        postscript === undefined ? received : { ...received, note: JSON.parse(postscript) as Note };
      const isNews = commit.note !== undefined || commit.silent === true;
      if (route) {
        const stored = route.commit(commit);
        if (stored !== this.receipt) stored.catch((thrown) => (this.failure ??= failureOf(thrown)));
        this.receipt = stored;
        if (isNews)
          stored.then(
            () => this.committed(commit),
            () => undefined,
          );
        return;
      }
      sequencer.commitFromRing(commit as Commit<LocalDestination>);
      if (isNews) this.committed(commit);
    });
    this.inlet = inlet;
    const setup: WorkerSetup = {
      role: 'connector',
      owner: this.owner,
      module: this.module,
      data: this.connector.data,
      resumeFrom: this.offset,
      cluster: this.cluster,
      confirms: route !== undefined && !this.connector.pipelined,
      unloaded: this.unloaded.map(({ name }) => name),
      sources: sources.map(({ topic, settings }) => ({ schema: topic.schema.spec, settings })),
      asArray: Array.isArray(this.connector.sources),
      dispatcher: dispatcherSettings,
      link,
      unread: this.unread,
    };
    const lost = this.permit?.lost;
    const tellLost = (): void => this.host?.post({ type: 'lost', failure: failureOf(lost?.reason) });
    lost?.addEventListener('abort', tellLost);
    try {
      this.host = new WorkerHost(this.name, ENTRY, setup, (message: FromWorker) => this.receive(message));
      const cause = await this.host.exited;
      if (!this.returned) throw cause;
    } finally {
      lost?.removeEventListener('abort', tellLost);
      for (const leave of this.leavers.values()) leave();
      await dispatcher.caughtUp();
      inlet.close();
      this.host = this.inlet = undefined;
      if (route) await route.flushed();
    }
  }

  protected abort(): void {
    this.inlet?.signalStop();
    this.host?.post({ type: 'stop', held: this.held.map(({ name }) => name) });
  }

  protected kill(finished: Promise<void>): Promise<void> {
    this.host?.terminate();
    return finished;
  }

  send(message: unknown): void {
    if (Atomics.load(this.unread, 0) >= MAX_IN_PORT) {
      const reason = `${MAX_IN_PORT} messages are waiting for its thread's event loop to turn.`;
      throw new RingsideError('LIMIT_EXCEEDED', `${this.owner}: ${reason}`);
    }
    this.messages.post(cloned(this.owner, 'the message', message));
    Atomics.add(this.unread, 0, 1);
  }

  protected processed(offset: string): void {
    this.host?.post({ type: 'processed', offset });
  }

  private receive(message: FromWorker): void {
    switch (message.type) {
      case 'started':
        return this.began();
      case 'listening':
        return this.messages.listen((body) => this.host?.post({ type: 'message', body }));
      case 'returned':
        return void (this.returned = true);
      case 'log':
        return this.services.logger.error(`${this.owner}: ${message.text}`, message.stack);
      case 'warn':
        return this.services.logger.warn(`${this.owner}: ${message.text}`);
      case 'anchor':
        return this.anchored(message.offset);
      case 'anchored':
        return this.anchor?.drop();
      case 'confirm':
        return void this.confirm();
      case 'join':
        return this.join(message.id, message.topic);
      case 'leave':
        return this.leavers.get(message.id)?.();
    }
  }

  private async confirm(): Promise<void> {
    await this.services.dispatcher.caughtUp();
    await this.receipt?.catch(() => undefined);
    this.host?.post({ type: 'confirmed', failure: this.failure });
    this.failure = undefined;
  }

  private join(id: number, topic: TopicRef): void {
    try {
      const input = this.services.catalog.find(topic, this.owner);
      const schema = input.topic.schema.spec;
      const leave = input.publisher().join((link, history) => {
        this.host?.post({ type: 'joined', id, link, history, schema, settings: input.settings });
      });
      this.inputs.push(input);
      this.leavers.set(id, () => {
        this.leavers.delete(id);
        this.inputs.splice(this.inputs.indexOf(input), 1);
        leave();
      });
    } catch (error) {
      const { code, message } = error as RingsideError;
      this.host?.post({ type: 'refused', id, code, message });
    }
  }
}
