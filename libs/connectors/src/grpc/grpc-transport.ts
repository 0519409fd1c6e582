import type { Client, MethodDefinition, ServiceError } from '@grpc/grpc-js';
import type { Failure, Transport } from '../outbound/delivery.js';
import type { Parcel } from '../outbound/parcels.js';
import type { Pems } from '../outbound/tls.js';
import { eventMessage } from './messages.js';
import { isLoopback, loadService, type Grpc } from './protocol.js';

export interface Receiver {
  readonly owner: string;
  readonly reaction: string;
  readonly target: string;
  readonly metadata: Readonly<Record<string, string>>;
  readonly tls: Pems | undefined;
}

/** UNKNOWN and INTERNAL are what a handler that has thrown gives, as 500 is in HTTP. */
const MAY_PASS = [
  'UNAVAILABLE',
  'DEADLINE_EXCEEDED',
  'RESOURCE_EXHAUSTED',
  'ABORTED',
  'CANCELLED',
  'UNKNOWN',
  'INTERNAL',
];

export class GrpcTransport implements Transport {
  private readonly grpc: Grpc;
  private readonly method: MethodDefinition<object, object>;
  private readonly client: Client;

  constructor(private readonly receiver: Receiver) {
    const { owner, target, tls } = receiver;
    const { grpc, service } = loadService(owner, 'Receiver');
    this.grpc = grpc;
    this.method = service.Deliver as MethodDefinition<object, object>;
    const credentials = tls
      ? grpc.credentials.createSsl(tls.ca, tls.key, tls.cert)
      : grpc.credentials.createInsecure();
    this.client = new grpc.Client(target, credentials, {
      'grpc.enable_retries': 0,
      'grpc.enable_http_proxy': isLoopback(target.replace(/^\[|]?:\d+$/g, '')) ? 0 : 1,
      // Calls fail at once while the channel waits to reconnect, by default for up to two minutes.
      'grpc.initial_reconnect_backoff_ms': 100,
      'grpc.max_reconnect_backoff_ms': 2000,
    });
  }

  send({ id, events }: Parcel, timeout: number, signal: AbortSignal): Promise<Failure | undefined> {
    const { path, requestSerialize, responseDeserialize } = this.method;
    const metadata = new this.grpc.Metadata();
    for (const [name, value] of Object.entries(this.receiver.metadata)) metadata.set(name, value);
    metadata.set('idempotency-key', id);
    const request = {
      idempotencyKey: id,
      reaction: this.receiver.reaction,
      events: events.map(eventMessage),
    };
    return new Promise((resolve) => {
      const cancel = (): void => call.cancel();
      const call = this.client.makeUnaryRequest(
        path,
        requestSerialize,
        responseDeserialize,
        request,
        metadata,
        { deadline: Date.now() + timeout },
        (error) => {
          signal.removeEventListener('abort', cancel);
          resolve(error ? this.failureOf(error) : undefined);
        },
      );
      signal.addEventListener('abort', cancel);
    });
  }

  close(): void {
    this.client.close();
  }

  private failureOf({ code, details, metadata }: ServiceError): Failure {
    const status = this.grpc.status[code] ?? String(code);
    // A server may quote what it was sent.
    const secrets = Object.values(this.receiver.metadata).map((value) => value.replace(/^Bearer /, ''));
    const said = secrets.filter(Boolean).reduce((text, secret) => text.replaceAll(secret, '***'), details);
    const pushback = Number(metadata.get('grpc-retry-pushback-ms')[0] ?? 0);
    return {
      reason: `the call ended with ${status} (${JSON.stringify(said.slice(0, 300))})`,
      status,
      // A pushback that is negative or no number is gRPC's way to say "do not retry".
      isFinal: !MAY_PASS.includes(status) || !(pushback >= 0),
      retryAfter: pushback,
    };
  }
}
