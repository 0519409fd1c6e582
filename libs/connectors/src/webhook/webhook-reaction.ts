import type { Topics } from '../../../core/src/public.js';
import { parseOptions, RingsideError, type Rule } from '../../../data/src/index.js';
import { deliveringReaction, type BatchReaction } from '../outbound/delivery.js';
import { DELIVERY_RULES, fields, missing, naming, type DeliveryOptions } from '../outbound/options.js';
import { tls, type TlsOptions } from '../outbound/tls.js';
import { HttpTransport } from './http-transport.js';
import { signingKeys } from './signature.js';

export interface WebhookReactionOptions<T extends Topics = Topics> extends DeliveryOptions<T> {
  /** Credentials in it are sent as basic authentication. Only its origin is ever shown. */
  readonly url: string | URL;
  readonly headers?: Readonly<Record<string, string>>;
  /** Signs each request as Standard Webhooks does: `whsec_` and base64, or else plain text. Several sign side by side. */
  readonly secret?: string | readonly string[];
  readonly tls?: TlsOptions;
}

const httpUrl: Rule<URL> = (value, refuse) => {
  const text = String(value);
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url || !/^https?:$/.test(url.protocol)) return refuse('must be an http: or https: URL.');
  try {
    decodeURIComponent(`${url.username}:${url.password}`);
  } catch {
    refuse('has credentials with a "%" that is not written as "%25".');
  }
  return url;
};

const RULES = {
  ...DELIVERY_RULES,
  url: httpUrl,
  headers: fields(
    /^[\w!#$%&'*+.^`|~-]+$/,
    /^(content-length|transfer-encoding|idempotency-key|webhook-(id|timestamp|signature))$/,
  ),
  secret: signingKeys,
  tls,
};

/** Posts changes to a URL as JSON, in order and at least once. */
export function webhookReaction<const T extends Topics>(
  topics: T,
  options: WebhookReactionOptions<T>,
): BatchReaction {
  const { owner, fallback } = naming('webhookReaction', 'webhook', topics);
  // A URL in place of the options would be quoted in the refusal.
  if (typeof options === 'string') missing(owner, 'url');
  const parsed = parseOptions(owner, options, RULES);
  const {
    name = fallback,
    url = missing(owner, 'url'),
    headers = {},
    secret: keys = [],
    tls,
    ...rest
  } = parsed;
  if (tls && url.protocol !== 'https:')
    throw new RingsideError('INVALID_OPTION', `${owner}: option "tls" needs an https: URL.`, {
      option: 'tls',
    });
  const open = (): HttpTransport => new HttpTransport({ reaction: name, url, headers, keys, tls });
  return deliveringReaction(name, topics, { label: url.origin, open }, rest);
}
