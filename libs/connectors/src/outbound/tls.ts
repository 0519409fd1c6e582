import { nested, tagOf, type Rule } from '../../../data/src/index.js';
import { secret } from './options.js';

/** Each is PEM, not a path. */
export interface TlsOptions {
  readonly cert?: string | Uint8Array;
  readonly key?: string | Uint8Array;
  /** Who must have signed the other side's certificate. */
  readonly ca?: string | Uint8Array;
}

export type Pems = { readonly [Name in keyof TlsOptions]?: Buffer };

const pemText = secret<string>(
  'PEM text, not a path',
  (value) =>
    (typeof value === 'string' || tagOf(value) === 'Uint8Array') &&
    Buffer.from(value as string).includes('-----BEGIN '),
);
const pem: Rule<Buffer> = (value, refuse) => Buffer.from(pemText(value, refuse));

export const tls: Rule<Pems> = (value, refuse) => {
  if (tagOf(value) !== 'Object') refuse('must be { cert, key, ca }.');
  const pems = nested({ cert: pem, key: pem, ca: pem })(value, refuse);
  return !pems.cert === !pems.key ? pems : refuse('needs "cert" and "key" together.');
};
