import type { Readings } from './convention.js';

export type DecimalMark = '.' | ',';

/** The common case, which is spared the patterns below: a point that cannot be one between thousands. */
const PLAIN = /^-?(?![1-9]\d{0,2}\.\d{3}$)\d+\.\d+$/;
/** Thousands in threes or, as in India, in twos before the last three. */
const POINT =
  /^(\d*|[1-9]\d{0,2}(?:([, '’])\d{3})(?:\2\d{3})*|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.(\d*))?(e[+-]?\d+)?$/i;
const COMMA = /^(\d*|[1-9]\d{0,2}(?:([. '’])\d{3})(?:\2\d{3})*)(?:,(\d*))?(e[+-]?\d+)?$/i;

function read(sign: string, text: string, pattern: RegExp): string | undefined {
  const match = pattern.exec(text);
  if (!match) return undefined;
  const [, whole, separator, fraction, exponent = ''] = match;
  if ((!whole && !fraction) || (separator && exponent)) return undefined;
  return `${sign}${whole.replace(/\D/g, '') || '0'}${fraction ? `.${fraction}` : ''}${exponent}`;
}

/** A number as plain decimal text, by each decimal mark with which it is one. */
export function numberReadings(given: string): Readings<DecimalMark, string> {
  if (PLAIN.test(given)) return { '.': given };
  // Not NFKC, which would make 10² into 102.
  const text = given
    .replace(/[\uFF08-\uFF19]/g, (wide) => wide.normalize('NFKC'))
    .replace(/\s/g, ' ')
    .replace('\u2212', '-');
  const negative = /^-(.*)$|^\((.*)\)$|^(.*)-$/.exec(text);
  const digits = negative ? (negative[1] ?? negative[2] ?? negative[3]) : text.replace(/^\+/, '');
  const sign = negative ? '-' : '';
  return { '.': read(sign, digits, POINT), ',': read(sign, digits, COMMA) };
}
