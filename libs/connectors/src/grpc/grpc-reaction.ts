import type { Topics } from '../../../core/src/public.js';
import { parseOptions, type Rule } from '../../../data/src/index.js';
import { deliveringReaction, type BatchReaction } from '../outbound/delivery.js';
import {
  DELIVERY_RULES,
  fields,
  missing,
  naming,
  secret,
  type DeliveryOptions,
} from '../outbound/options.js';
import { tls, type Pems, type TlsOptions } from '../outbound/tls.js';
import { GrpcTransport } from './grpc-transport.js';
import { token } from './token.js';

export interface GrpcReactionOptions<T extends Topics = Topics> extends DeliveryOptions<T> {
  /** `host:port`, or any other name that gRPC resolves. */
  readonly target: string;
  /** Sent as the metadata `authorization: Bearer <token>`. */
  readonly token?: string;
  readonly metadata?: Readonly<Record<string, string>>;
  /** `true` trusts the usual authorities. Default: no TLS. */
  readonly tls?: boolean | TlsOptions;
}

const RULES = {
  ...DELIVERY_RULES,
  target: secret<string>(
    'a gRPC target such as "host:port": not a URL, and without credentials or a query',
    (value) => typeof value === 'string' && /^(?!(https?|grpcs?):\/\/)[^\s@?]+$/i.test(value),
  ),
  token,
  metadata: fields(/^[\w.-]+$/, /^grpc-|-bin$|^idempotency-key$/),
  tls: ((value, refuse) => (value === false ? undefined : tls(value === true ? {} : value, refuse))) as Rule<
    Pems | undefined
  >,
};

/** Calls `ringside.v1.Receiver` with changes, in order and at least once. `timeout` is each call's deadline. */
export function grpcReaction<const T extends Topics>(
  topics: T,
  options: GrpcReactionOptions<T>,
): BatchReaction {
  const { owner, fallback } = naming('grpcReaction', 'grpc', topics);
  const parsed = parseOptions(owner, options, RULES);
  const { name = fallback, target = missing(owner, 'target'), token, metadata: given, tls, ...rest } = parsed;
  const metadata = { ...given, ...(token && { authorization: `Bearer ${token}` }) };
  const open = (): GrpcTransport => new GrpcTransport({ owner, reaction: name, target, metadata, tls });
  return deliveringReaction(name, topics, { label: target, open }, rest);
}
