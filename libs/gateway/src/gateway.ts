import type { IncomingMessage } from 'node:http';
import { Catch, Inject, UseFilters, type ArgumentsHost, type ExceptionFilter } from '@nestjs/common';
import { SUBSCRIBE_EVENT } from '../../client/src/protocol.js';
import type { Engine } from '../../core/src/index.js';
import {
  parseOptions,
  preview,
  RingsideError,
  toError,
  topicName,
  type TopicRef,
} from '../../data/src/index.js';
import { foreignOrigin } from '../../nest/src/foreign-origin.js';
import { ENGINE } from '../../nest/src/tokens.js';
import { Connection, type GatewayAccess } from './connection.js';
import type { Grant } from './grant.js';
import { Hub } from './hub.js';
import { origins, type OriginTest } from './origin.js';
import {
  CONNECTION_RULES,
  DEFAULT_CONNECTION,
  type ConnectionOptions,
  type ConnectionSettings,
} from './settings.js';
import { attachToSocketIo, type IoServer } from './sockets/socket-io.js';
import type { Welcome } from './sockets/socket.js';
import { attachToWs, type WsServer } from './sockets/ws.js';

export interface RingsideGatewayOptions extends ConnectionOptions {
  /** The origins whose pages may connect, beside the server's own. A client that sends no Origin always may. */
  readonly origins?: readonly string[] | '*' | ((origin: string) => boolean);
}

// The keys of @nestjs/websockets' decorators. They are set by hand, so that an app that only serves SSE can do without it.
const IS_HANDLER = 'websockets:message_mapping';
const HANDLED_EVENT = 'message';
const TAKES_SERVER = 'websockets:is_socket';
const GATEWAY_OPTIONS = 'websockets:gateway_options';

// Members that Nest must find by name. No subclass will have one of these, and the type of the class shows none.
const ENGINE_MEMBER = 'ringside:engine';
const SERVER_MEMBER = 'ringside:server';

/** On each socket, so that the exception filter can find it. */
const CONNECTION = Symbol.for('ringside.connection');
/** On each server. */
const OWNER = Symbol.for('ringside.gateway');
const SETTINGS = Symbol('settings');

interface Members {
  [ENGINE_MEMBER]?: Engine;
  [SETTINGS]?: ConnectionSettings & { readonly origins?: OriginTest };
}

type Client = { [CONNECTION]?: Connection };

function hubOf(gateway: object): Hub {
  const engine = (gateway as Members)[ENGINE_MEMBER];
  if (engine) return Hub.of(engine);
  throw new RingsideError(
    'INVALID_HANDLER',
    `${gateway.constructor.name} must be a singleton made by Nest: a RingsideGateway cannot be request-scoped, or inject what is.`,
  );
}

/**
 * A base class for a `@WebSocketGateway`, on platform-ws or socket.io, that serves topics to `nestjs-ringside/client`.
 * The class's guards run on each subscribe, before `authorize`. Its own handlers and hooks work as in any gateway.
 */
export abstract class RingsideGateway<Credentials = unknown, Socket = unknown, Request = IncomingMessage> {
  constructor(options: RingsideGatewayOptions = {}) {
    const given = parseOptions(new.target.name, options, { ...CONNECTION_RULES, origins });
    (this as Members)[SETTINGS] = { ...DEFAULT_CONNECTION, ...given };
  }

  /** Asked for every subscribe, and again when it resumes. `false` looks to the client like a topic that does not exist. */
  abstract authorize(
    access: GatewayAccess<Credentials, Socket, Request>,
  ): Grant | false | PromiseLike<Grant | false>;

  /**
   * Ends the subscriptions of one socket, or those of this gateway that a function picks, and gives their number. The
   * client does not ask for them again, but a new request is for `authorize` to refuse.
   */
  revoke(
    who: ((access: GatewayAccess<Credentials, Socket, Request>) => boolean) | object,
    topic?: TopicRef,
  ): number {
    if (Object(who) !== who)
      throw new RingsideError(
        'INVALID_OPTION',
        `revoke() takes a socket or a function, not ${preview(who)}.`,
      );
    const name = topic === undefined ? undefined : topicName(topic, 'revoke()');
    const picks = typeof who === 'function' ? (who as (access: unknown) => boolean) : undefined;
    return hubOf(this).revoke((access: GatewayAccess) => {
      const isOurs =
        (access.client as Client | undefined)?.[CONNECTION]?.settings === (this as Members)[SETTINGS];
      return (
        isOurs && (name ?? access.topic) === access.topic && (picks ? picks(access) : access.client === who)
      );
    });
  }
}

function welcomeOf(gateway: object): Welcome {
  const hub = hubOf(gateway);
  const { name } = gateway.constructor;
  const settings = (gateway as Required<Members>)[SETTINGS];
  const options = Reflect.getMetadata(GATEWAY_OPTIONS, gateway.constructor) as
    { maxPayload?: number } | undefined;
  return {
    hasMaxPayload: options?.maxPayload !== undefined,
    admits({ headers }: IncomingMessage) {
      const origin = foreignOrigin(headers);
      try {
        if (origin === undefined || settings.origins?.(origin)) return true;
        const advice = 'If it is yours, list it in the `origins` of its constructor.';
        hub.log(
          'warn',
          'origin',
          `${name} refused a page from ${JSON.stringify(origin.slice(0, 200))}. ${advice}`,
        );
      } catch (thrown) {
        const { message, stack } = toError(thrown);
        hub.log('error', 'origins', `The \`origins\` of ${name} failed: ${message}`, stack);
      }
      return false;
    },
    connected(client, socket) {
      (client as Client)[CONNECTION] = new Connection(hub, name, settings, socket, client);
    },
  };
}

function attach(gateway: object, server: (WsServer | IoServer) & { [OWNER]?: object }): void {
  const { name } = gateway.constructor;
  const other = server[OWNER];
  if (other === gateway) return;
  if (other) {
    const message = `${name} and ${other.constructor.name} would both answer each subscribe. Give one another path or namespace.`;
    throw new RingsideError('INVALID_HANDLER', message);
  }
  server[OWNER] = gateway;
  if ('handleUpgrade' in server) attachToWs(server, welcomeOf(gateway));
  else if ('use' in server) attachToSocketIo(server, welcomeOf(gateway));
  else
    throw new RingsideError(
      'INVALID_HANDLER',
      `${name} needs the adapter of platform-ws or of platform-socket.io.`,
    );
}

/** Nest's own answer to a denial does not say which subscription it is about, and on Nest 11 with ws is never sent. */
@Catch()
class DenialFilter implements ExceptionFilter {
  catch(exception: unknown, host: ArgumentsHost): void {
    const socket = host.switchToWs();
    socket.getClient<Client>()[CONNECTION]?.deny(socket.getData(), exception);
  }
}

const { prototype } = RingsideGateway;
const handler = Object.getOwnPropertyDescriptor(
  {
    async subscribe(this: RingsideGateway, client: Client, data: unknown): Promise<void> {
      await client[CONNECTION]?.admit(data, (access) => this.authorize(access));
    },
  },
  'subscribe',
) as PropertyDescriptor;
Object.defineProperty(prototype, SUBSCRIBE_EVENT, { ...handler, enumerable: false });
Reflect.defineMetadata(IS_HANDLER, true, handler.value as object);
Reflect.defineMetadata(HANDLED_EVENT, SUBSCRIBE_EVENT, handler.value as object);
UseFilters(new DenialFilter())(prototype, SUBSCRIBE_EVENT, handler);
Inject(ENGINE)(prototype, ENGINE_MEMBER);

// Not `afterInit` or `handleConnection`: a subclass that had its own and forgot `super` would accept any origin.
Reflect.defineMetadata(TAKES_SERVER, true, prototype, SERVER_MEMBER);
Object.defineProperty(prototype, SERVER_MEMBER, {
  enumerable: true,
  set(this: RingsideGateway, server: WsServer | IoServer) {
    attach(this, server);
  },
});
