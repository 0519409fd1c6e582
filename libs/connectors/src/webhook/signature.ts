import { createHmac } from 'node:crypto';
import type { Rule } from '../../../data/src/index.js';

const PREFIX = 'whsec_';
const MIN_KEY_BYTES = 16;

/** One secret, or several while one replaces another. */
export const signingKeys: Rule<Buffer[]> = (value, refuse) => {
  const secrets: unknown[] = [value].flat();
  if (secrets.length === 0) refuse('is an empty list.');
  return secrets.map((secret) => {
    if (typeof secret !== 'string') return refuse('must be a string, or a list of them.');
    const encoded = secret.startsWith(PREFIX) ? secret.slice(PREFIX.length) : undefined;
    if (encoded !== undefined && !/^[A-Za-z\d+/]+={0,2}$/.test(encoded))
      refuse(`needs base64 after "${PREFIX}".`);
    const key = encoded === undefined ? Buffer.from(secret) : Buffer.from(encoded, 'base64');
    return key.length >= MIN_KEY_BYTES ? key : refuse(`must hold at least ${MIN_KEY_BYTES} bytes.`);
  });
};

/** The headers of the Standard Webhooks scheme. Each attempt has its own time, and so its own signature. */
export function webhookHeaders(id: string, body: Buffer, keys: readonly Buffer[]): Record<string, string> {
  const timestamp = String(Math.floor(Date.now() / 1000));
  const signatures = keys.map(
    (key) => `v1,${createHmac('sha256', key).update(`${id}.${timestamp}.`).update(body).digest('base64')}`,
  );
  return {
    'webhook-id': id,
    'webhook-timestamp': timestamp,
    ...(keys.length > 0 && { 'webhook-signature': signatures.join(' ') }),
  };
}
