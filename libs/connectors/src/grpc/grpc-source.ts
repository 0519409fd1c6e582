import { once } from 'node:events';
import { isIPv6 } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Connector, ConnectorContext } from '../../../core/src/public.js';
import {
  accepting,
  callback,
  integer,
  label,
  parseOptions,
  type SourceRef,
} from '../../../data/src/index.js';
import {
  badOption,
  callOf,
  FEEDER_RULES,
  type FeederOptions,
} from '../../../core/src/connectors/feeder-options.js';
import { missing } from '../outbound/options.js';
import { tls, type TlsOptions } from '../outbound/tls.js';
import { IngestService } from './ingest-service.js';
import { isLoopback, loadService } from './protocol.js';
import { requiring, token } from './token.js';

export interface GrpcSourceOptions extends FeederOptions {
  /** With 0 the system picks one, which `onListening` is told, or else the log. */
  readonly port: number;
  /** Default 127.0.0.1. Any host but loopback needs a `token`. */
  readonly host?: string;
  /** Callers send it as the metadata `authorization: Bearer <token>`. */
  readonly token?: string;
  /** With `ca`, callers need a certificate that it has signed. */
  readonly tls?: TlsOptions & Required<Pick<TlsOptions, 'cert' | 'key'>>;
  /** Default 4 MiB. */
  readonly maxMessageBytes?: number;
  /** How many calls may be open at once. Default 128. */
  readonly maxCalls?: number;
  /** Called at each start, once calls are taken. */
  readonly onListening?: (address: { readonly host: string; readonly port: number }) => unknown;
}

const RULES = {
  port: accepting<number>(
    'a whole number from 0 to 65535',
    (value) => Number.isInteger(value) && (value as number) >= 0 && (value as number) <= 65_535,
  ),
  host: label,
  token,
  tls,
  maxMessageBytes: integer(1),
  maxCalls: integer(1),
  onListening: callback<GrpcSourceOptions['onListening']>(),
  ...FEEDER_RULES,
};

/** How long callers have to read their last answers before their connections are cut. */
const LINGER = 250;
/** Pings find a caller that has vanished, whose stream would otherwise count towards `maxCalls` for ever. */
const KEEPALIVE = 60_000;

/** Serves `ringside.v1.Ingest` on a port of its own, and writes what it is sent to these sources. */
export function grpcSource(sources: SourceRef | readonly SourceRef[], options: GrpcSourceOptions): Connector {
  const owner = callOf('grpcSource', sources);
  const parsed = parseOptions(owner, options, RULES);
  const { port = missing(owner, 'port'), host = '127.0.0.1', token, tls, onListening } = parsed;
  if (token === undefined && !isLoopback(host))
    throw badOption(owner, 'token', `is needed, since ${host} is not loopback.`);
  if (tls && !tls.cert) throw badOption(owner, 'tls', 'needs "cert" and "key".');
  const addressOf = (number: number): string => `${isIPv6(host) ? `[${host}]` : host}:${number}`;
  const address = addressOf(port);

  async function run(context: ConnectorContext): Promise<void> {
    const { grpc, service } = loadService(owner, 'Ingest');
    const ingest = new IngestService(grpc, context, parsed.maxCalls ?? 128);
    const credentials =
      tls?.cert && tls.key
        ? grpc.ServerCredentials.createSsl(
            tls.ca ?? null,
            [{ cert_chain: tls.cert, private_key: tls.key }],
            !!tls.ca,
          )
        : grpc.ServerCredentials.createInsecure();
    const server = new grpc.Server({
      'grpc.max_receive_message_length': parsed.maxMessageBytes ?? 4 * 2 ** 20,
      'grpc.keepalive_time_ms': KEEPALIVE,
      interceptors: token === undefined ? [] : [requiring(grpc, token)],
    });
    server.addService(service, ingest.handlers);
    try {
      const bound = await new Promise<number>((resolve, reject) =>
        server.bindAsync(address, credentials, (error, given) =>
          error ? reject(new Error(`It cannot listen on ${address}: ${error.message}`)) : resolve(given),
        ),
      );
      if (port === 0 && !onListening)
        context.warn(`It listens on ${addressOf(bound)}. With port 0, each start may get another.`);
      await onListening?.({ host, port: bound });
      if (!context.signal.aborted) await once(context.signal, 'abort');
      const closed = new Promise((resolve) => server.tryShutdown(resolve));
      await ingest.finish();
      await Promise.race([closed, sleep(LINGER, undefined, { ref: false })]);
    } finally {
      server.forceShutdown();
    }
  }

  return {
    sources: [sources].flat(),
    name: parsed.name,
    restart: parsed.restart,
    everyReplica: true,
    describe() {
      // A missing package fails the boot, since no restart would mend it.
      loadService(owner, 'Ingest');
      return [];
    },
    run,
  };
}
