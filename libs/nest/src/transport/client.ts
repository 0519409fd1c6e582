import { Logger } from '@nestjs/common';
import { ClientProxy, type MsPattern, type ReadPacket, type WritePacket } from '@nestjs/microservices';
import { defer, Observable } from 'rxjs';
import {
  isDefinition,
  RingsideError,
  toError,
  type AnyRowOf,
  type Batching,
  type Engine,
  type InputOf,
  type ItemOf,
  type ChangeType,
  type EventType,
  type SourceDefinition,
  type SubscribeOptions,
  type TopicDefinition,
} from '../../../core/src/index.js';
import { observe } from '../facades.js';
import type { Connection } from './connection.js';

/** A `ClientProxy` for this app's own Ringside. Inject it. */
export abstract class RingsideClient extends ClientProxy {
  /** Pushes at once, subscribed to or not. The result completes when the commit is made. */
  abstract override emit<T extends SourceDefinition>(
    source: T,
    rows: InputOf<T> | readonly InputOf<T>[],
  ): Observable<void>;
  abstract override emit<Result = void, Input = unknown>(source: string, rows: Input): Observable<Result>;

  /** For a topic, its changes. */
  abstract override send<
    const T extends TopicDefinition | readonly TopicDefinition[],
    Type extends EventType = ChangeType,
    Batched extends Batching = false,
  >(
    topic: T,
    options?: SubscribeOptions<AnyRowOf<NoInfer<T>>, Type, Batched>,
  ): Observable<ItemOf<T, NoInfer<Type>, NoInfer<Batched>>>;
  /** For a topic's name, its changes. For any other pattern, the reply of its `@MessagePattern` method. */
  abstract override send<Result = unknown, Input = unknown>(
    pattern: MsPattern,
    data?: Input,
  ): Observable<Result>;
}

/** Writes that are made together share one promise, and one watcher is enough for it. */
interface Emits {
  readonly written: Promise<unknown>;
  unobserved: number;
}

export class LocalClient extends RingsideClient {
  private last: Emits | undefined = undefined;
  private readonly logger = new Logger('Ringside');

  constructor(
    private readonly engine: Engine,
    private readonly connection: Connection,
  ) {
    super();
    this._status$.next('connected');
  }

  connect(): Promise<void> {
    return Promise.resolve();
  }

  close(): void {}

  unwrap<T>(): T {
    return this as unknown as T;
  }

  /** Nest's own `emit` defers the write, which would break the order with other writes, and drops its error. */
  emit<Result>(pattern: unknown, data: unknown): Observable<Result> {
    const written = this.dispatchEvent<Result>(
      this.onDispatchHook ? this.createPacket(pattern, data) : { pattern, data },
    );
    const emits = written === this.last?.written ? this.last : (this.last = this.watch(written));
    let observed = false;
    emits.unobserved++;
    return new Observable((observer) => {
      if (!observed) emits.unobserved--;
      observed = true;
      written.then(
        (result) => {
          observer.next(result);
          observer.complete();
        },
        (error) => observer.error(error),
      );
    });
  }

  send<Result>(pattern: unknown, data?: unknown): Observable<Result> {
    const isTopic = (each: unknown): boolean =>
      isDefinition(each) || (typeof each === 'string' && this.engine.catalog.has(each));
    if ([pattern].flat().some(isTopic))
      return defer(() => observe(this.engine, 'send', pattern, data) as Observable<Result>);
    return ClientProxy.prototype.send.call(this, pattern, data ?? {}) as Observable<Result>;
  }

  protected dispatchEvent<T>({ pattern, data }: ReadPacket<unknown>): Promise<T> {
    try {
      return this.engine.catalog.findSource(pattern, 'emit()').source.push(data) as Promise<T>;
    } catch (error) {
      return Promise.reject(toError(error));
    }
  }

  protected publish(
    { pattern, data }: ReadPacket<unknown>,
    callback: (packet: WritePacket) => void,
  ): () => void {
    const { server } = this.connection;
    if (server) return server.request(pattern as MsPattern, data, callback);
    throw new RingsideError(
      'NOT_CONNECTED',
      `send(): ${JSON.stringify(pattern)} is not a topic, and a request needs the transport: ` +
        'app.connectMicroservice({ strategy: app.get(RingsideServer) }).',
    );
  }

  private watch(written: Promise<unknown>): Emits {
    const emits = { written, unobserved: 0 };
    written.catch((thrown: unknown) => {
      const { message, stack } = toError(thrown);
      const times = emits.unobserved > 1 ? ` ${emits.unobserved} times` : '';
      if (emits.unobserved > 0) this.logger.error(`emit() failed${times}: ${message}`, stack);
    });
    return emits;
  }
}
