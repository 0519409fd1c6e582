import { toDecimal, trimDecimal } from '../../../data/src/decimal.js';
import { DAY, preview, tagOf, toTimestamp, type Column } from '../../../data/src/index.js';
import { Convention, UNSETTLED, type Sighting } from './convention.js';
import { dateReadings, type DateOrder } from './dates.js';
import { invalidFile } from './invalid-file.js';
import { numberReadings, type DecimalMark } from './numbers.js';
import type { FileSettings } from './options.js';

/** Longer text is no number or date, and is not worth a pattern's time. A numeric may have 1,000 digits. */
const MAX_SPELLING = 2000;
/** A sign before or after the digits. Cents are not among them, since 50¢ is not 50. */
const CURRENCY = /(?<=^[-(]?)[$€£¥₹₩]\s?|\s?[$€£¥₹₩](?=\)?$)/;
const EXCEL_UNIX_DAY = 25_569;
const EXPECTED: Readonly<Record<string, string | undefined>> = {
  boolean: 'true, false, yes, no, 1 or 0',
  bigint: 'a whole number of up to 64 bits',
  bytes: 'base64 or hex',
  json: 'JSON',
  timestamp: 'a time, such as 2024-01-31 14:30:00 or 31 Jan 2024',
  date: 'a date, such as 2024-01-31 or 31 Jan 2024',
};

/** Turns the values of a text file into those that a source's columns take. */
export class ValueReader {
  private readonly decimals: Convention<DecimalMark, string>;
  private readonly dates: Convention<DateOrder, number>;
  private readonly nulls: ReadonlySet<string>;
  /** By column. */
  private readonly currencies = new Map<string, string>();
  /** The whole file has been seen. */
  private isSettled = false;

  constructor(private readonly settings: FileSettings) {
    const day = (time: number): string => new Date(time).toUTCString().slice(5, 16);
    this.decimals = new Convention<DecimalMark, string>(settings, 'decimal', ['.', ','], String);
    this.dates = new Convention(settings, 'dateOrder', ['dmy', 'mdy', 'ymd'], day);
    this.nulls = new Set(settings.nulls ?? (settings.format === 'csv' ? [''] : []));
  }

  /** From now on no value is `UNSETTLED`. */
  settle(): void {
    this.decimals.assertSettled();
    this.dates.assertSettled();
    this.isSettled = true;
  }

  read(column: Column, given: unknown, line: number): unknown {
    const { name: type } = column.type;
    const isNumber = typeof given === 'object' && tagOf(given) === 'String';
    if (typeof given !== 'string' && !isNumber)
      return type === 'text' && typeof given === 'boolean' ? String(given) : given;
    const text = (given as string).valueOf();
    if (type === 'text') return column.nullable && this.nulls.has(text) ? null : text;
    if (type === 'json' && this.settings.format !== 'csv') return isNumber ? Number(text) : text;
    const at = { line, column: column.name, value: text.trim() };
    if (at.value === '' || this.nulls.has(at.value))
      return column.nullable ? null : this.refuse(at, 'it has no value, and the column is not nullable.');
    const value = this.parse(column, at, isNumber);
    if (value === UNSETTLED) {
      if (this.isSettled) this.refuse(at, 'the file has changed while it was being read.');
      return value;
    }
    if (value !== undefined && column.type.convert(value) !== undefined) return value;
    const expected = EXPECTED[type] ?? column.type.expected.replace(/, as a .*/, '');
    const hint = column.nullable ? ' If it stands for no value, list it in option "nulls".' : '';
    return this.refuse(at, `${preview(text)} is not ${expected}.${hint}`, hint ? 'nulls' : undefined);
  }

  /** Gives `undefined` for what is no such value. A number of JSON's has one spelling, whatever the file's text has. */
  private parse({ type }: Column, at: Sighting, isNumber: boolean): unknown {
    const { value: text } = at;
    if (type.name === 'json') return parseJson(text);
    if (type.name === 'bytes') return this.bytes(at);
    if (type.name === 'uuid') return text.replace(/^\{(.*)\}$/, '$1');
    if (type.name === 'boolean')
      return /^(true|t|yes|y|1)$/i.test(text) || (/^(false|f|no|n|0)$/i.test(text) ? false : undefined);
    if (text.length > MAX_SPELLING) return type.name === 'numeric' ? text : undefined;
    if (type.name === 'timestamp' || type.name === 'date') return this.time(at, isNumber);
    const isFloat = type.name === 'real' || type.name === 'double';
    if (isFloat && /^(nan|[+-]?inf(inity)?)$/i.test(text)) return Number(text.replace(/inf.*/i, 'Infinity'));
    const digits = this.number(at, isNumber);
    if (typeof digits !== 'string' || type.name === 'numeric') return digits;
    if (isFloat) return Number.isFinite(Number(digits)) ? Number(digits) : undefined;
    if (!/[.e]/i.test(digits)) return type.name === 'bigint' ? digits : Number(digits);
    // A spreadsheet shows a long identifier as 1.23457E+15, and saves it so.
    const [mantissa, exponent] = digits.split(/e/i);
    const places = mantissa.split('.')[1]?.length ?? 0;
    if (type.name === 'bigint' && !isNumber && places > 0 && Number(exponent) > Math.max(places, 10))
      this.refuse(
        at,
        `${preview(text)} has lost its last digits, as happens in a spreadsheet. Save the column as text.`,
      );
    const whole = trimDecimal(toDecimal(digits) ?? 'NaN');
    if (whole.includes('.')) return undefined;
    return type.name === 'bigint' ? whole : Number(whole);
  }

  private number(at: Sighting, isNumber: boolean): string | undefined | typeof UNSETTLED {
    const { value, column } = at;
    if (isNumber || /^-?\d+$/.test(value)) return value;
    const bare = this.decimals.read(numberReadings(value), at);
    const currency = bare === undefined && CURRENCY.exec(value);
    if (!currency) return bare;
    const sign = currency[0].trim();
    const first = this.currencies.get(column) ?? sign;
    if (sign !== first)
      this.refuse(at, `${preview(value)} is in another currency than the ${first} above it.`);
    this.currencies.set(column, sign);
    return this.decimals.read(numberReadings(value.replace(CURRENCY, '')), at);
  }

  private time(at: Sighting, isNumber: boolean): number | undefined | typeof UNSETTLED {
    const { value: text } = at;
    if (!isNumber && !/^-?\d+([.,]\d+)?$/.test(text)) {
      const readings = dateReadings(text);
      return typeof readings === 'number' ? readings : this.dates.read(readings, at);
    }
    const { epoch } = this.settings;
    const count = Number(text.replace(',', '.'));
    if (epoch === 'excel') return Math.round((count - EXCEL_UNIX_DAY) * DAY);
    if (epoch) return epoch === 'us' ? count / 1000 : count * (epoch === 's' ? 1000 : 1);
    // As milliseconds these are the years 1973 to 2286. As seconds they are past 5000, and as microseconds early in 1970.
    if (count >= 1e11 && count < 1e13 && !/^(19|20)\d{10}$/.test(text)) return count;
    const compact = /^((?:19|20)\d\d)(\d\d)(\d\d)$/.exec(text);
    const reason = `${preview(text)} is a number, and it is not clear what it counts. Set option "epoch" to "s", "ms" or "us" since 1970, or to "excel" for a spreadsheet's days.`;
    return (
      (compact ? toTimestamp(compact.slice(1).join('-')) : undefined) ?? this.refuse(at, reason, 'epoch')
    );
  }

  private bytes(at: Sighting): Uint8Array | undefined {
    const { value: text } = at;
    const { bytes: given } = this.settings;
    const digits = text.replace(/^\\x/, '');
    const isHex = given !== 'base64' && digits.length % 2 === 0 && !/[^\da-f]/i.test(digits);
    if (isHex && (given || digits !== text)) return Buffer.from(digits, 'hex');
    if (isHex)
      this.refuse(at, `${preview(text)} could be hex or base64. Set option "bytes" to one of them.`, 'bytes');
    const isBase64 = given !== 'hex' && /^[\w+/-]*={0,2}$/.test(text) && text.length % 4 !== 1;
    return isBase64 ? Buffer.from(text, 'base64') : undefined;
  }

  private refuse(at: Sighting, reason: string, option?: string): never {
    throw invalidFile(this.settings, { ...at, option }, reason);
  }
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
