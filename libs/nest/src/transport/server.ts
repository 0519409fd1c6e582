import {
  Server,
  type CustomTransportStrategy,
  type MessageHandler,
  type MsPattern,
  type WritePacket,
} from '@nestjs/microservices';
import { defer, finalize, mergeMap, type Subscription } from 'rxjs';
import { RingsideError, suggest } from '../../../core/src/index.js';
import { RingsideContext } from './context.js';

/** As the second argument of `@EventPattern` or `@MessagePattern`, it keeps the method from every other transport. */
export const RINGSIDE_TRANSPORT = Symbol.for('ringside.transport');

/** What the module uses of a server. It is found under a registered symbol, which keeps it out of the public type. */
export interface ServerPort {
  readonly transportId: unknown;
  /** Whether an app's module has found it. */
  adopted: boolean;
  /** Whether a processing hook has been set. */
  hooked: boolean;
  process(context: RingsideContext, call: () => unknown): Promise<void>;
  /** Gives a function that abandons the request. */
  request(pattern: MsPattern, data: unknown, respond: (packet: WritePacket) => void): () => void;
}

const PORT = Symbol.for('ringside.server');

export function portOf(server: unknown): ServerPort | undefined {
  return (server as Partial<Record<typeof PORT, ServerPort>> | undefined)?.[PORT];
}

/**
 * Ringside as a microservice transport, within one process. Take it from the app with `app.get(RingsideServer)`, or
 * make one with `new`: either way it serves the app that it is connected to.
 */
export class RingsideServer extends Server implements CustomTransportStrategy {
  override transportId: symbol = RINGSIDE_TRANSPORT;

  constructor() {
    super();
    const port: ServerPort = {
      transportId: RINGSIDE_TRANSPORT,
      adopted: false,
      hooked: false,
      process: (context, call) => this.process(context, call),
      request: (pattern, data, respond) => this.request(pattern, data, respond),
    };
    Object.defineProperty(this, PORT, { value: port });
  }

  listen(callback: (error?: unknown) => void): void {
    if (!portOf(this)?.adopted)
      return callback(
        new RingsideError('INVALID_OPTION', 'RingsideServer needs RingsideModule.forRoot() in the app.'),
      );
    this._status$.next('connected');
    callback();
  }

  /** Handlers go on until the app has drained, which the module's own hooks see to. */
  close(): void {
    this._status$.next('disconnected');
  }

  on(event: string): never {
    throw new RingsideError(
      'INVALID_OPTION',
      `RingsideServer has no event "${event}". Subscribe to its \`status\`.`,
    );
  }

  unwrap<T>(): T {
    return this as unknown as T;
  }

  /**
   * Nest would chain the event handlers of a pattern together. The module gives each a subscription instead.
   * @internal
   */
  override addHandler(pattern: unknown, callback: MessageHandler, isEventHandler = false, extras = {}): void {
    if (!isEventHandler) super.addHandler(pattern, callback, false, extras);
  }

  /** @internal */
  override setOnProcessingStartHook(hook: Parameters<Server['setOnProcessingStartHook']>[0]): void {
    super.setOnProcessingStartHook(hook);
    (portOf(this) as ServerPort).hooked = true;
  }

  /** @internal */
  override setOnProcessingEndHook(hook: Parameters<Server['setOnProcessingEndHook']>[0]): void {
    super.setOnProcessingEndHook(hook);
    (portOf(this) as ServerPort).hooked = true;
  }

  private process(context: RingsideContext, call: () => unknown): Promise<void> {
    return new Promise((resolve, reject) => {
      const run = async (): Promise<void> => {
        try {
          await call();
        } finally {
          this.onProcessingEndHook?.(this.transportId, context);
        }
      };
      const started: unknown = this.onProcessingStartHook(this.transportId, context, () =>
        run().then(resolve, reject),
      );
      Promise.resolve(started).catch(reject);
    });
  }

  private request(pattern: MsPattern, data: unknown, respond: (packet: WritePacket) => void): () => void {
    const route = this.normalizePattern(pattern);
    const handler = this.getHandlerByPattern(route);
    if (!handler) {
      const hint = suggest(route, [...this.messageHandlers.keys()]);
      const message = `send(): "${route}" is neither a topic nor a @MessagePattern. ${hint}`;
      throw new RingsideError('UNKNOWN_PATTERN', message, { pattern: route });
    }
    const context = new RingsideContext([route, undefined]);
    let reply: Subscription | undefined;
    this.process(context, async () => {
      const responses = defer(() => handler(data, context)).pipe(
        mergeMap((result) => this.transformToObservable(result)),
      );
      await new Promise<void>((resolve) => (reply = this.send(responses.pipe(finalize(resolve)), respond)));
    }).catch((err: unknown) => respond({ err, isDisposed: true }));
    return () => reply?.unsubscribe();
  }
}
