import { preview, RingsideError, shortened, tagOf, type ErrorCode } from './errors.js';
import { suggest } from './suggest.js';
import { toTimestamp } from './time.js';

/** Milliseconds, or text such as `'250ms'`, `'5s'` or `'1 minute'`. */
export type Duration = number | string;

/** Turns what a user gave into what we keep, or calls `refuse` with the reason. */
export type Rule<T> = (value: unknown, refuse: (reason: string) => never) => T;

export type Parsed<Rules> = { [Name in keyof Rules]?: Rules[Name] extends Rule<infer T> ? T : never };

/** Checks an options object whole. `owner` starts each message, so it says where the options were given. */
export function parseOptions<Rules extends Record<string, Rule<unknown>>>(
  owner: string,
  options: unknown,
  rules: Rules,
  code: ErrorCode = 'INVALID_OPTION',
): Parsed<Rules> {
  if (options === undefined) return {};
  if (tagOf(options) !== 'Object') {
    throw new RingsideError(code, `${owner}: the options must be an object, not ${preview(options)}.`);
  }
  const parsed: Record<string, unknown> = {};
  for (const [option, value] of Object.entries(options as object)) {
    if (!Object.hasOwn(rules, option)) {
      const hint = suggest(option, Object.keys(rules));
      throw new RingsideError(code, `${owner}: unknown option "${shortened(option)}". ${hint}`, { option });
    }
    if (value === undefined) continue;
    parsed[option] = rules[option](value, (reason) => {
      throw new RingsideError(code, `${owner}: option "${option}" ${reason}`, { option });
    });
  }
  return parsed as Parsed<Rules>;
}

export function accepting<T>(expected: string, test: (value: unknown) => boolean): Rule<T> {
  return (value, refuse) =>
    test(value) ? (value as T) : refuse(`must be ${expected}, not ${preview(value)}.`);
}

export const anything: Rule<unknown> = (value) => value;
export const flag = accepting<boolean>('true or false', (value) => typeof value === 'boolean');
export const label = accepting<string>('some text', (value) => typeof value === 'string' && value !== '');
export const record = accepting<Record<string, unknown>>('an object', (value) => tagOf(value) === 'Object');

export function callback<F>(): Rule<F> {
  return accepting('a function', (value) => typeof value === 'function');
}

export function integer(least: number): Rule<number> {
  const expected = `a whole number of at least ${least}`;
  return accepting(expected, (value) => Number.isSafeInteger(value) && (value as number) >= least);
}

export function oneOf<const T extends string>(...valid: T[]): Rule<T> {
  return (value, refuse) => {
    if (valid.includes(value as T)) return value as T;
    const hint = typeof value === 'string' ? ` ${suggest(value, valid)}` : '';
    return refuse(`must be one of ${valid.map(preview).join(', ')}, not ${preview(value)}.${hint}`);
  };
}

/** An object of options within an option. */
export function nested<Rules extends Record<string, Rule<unknown>>>(rules: Rules): Rule<Parsed<Rules>> {
  return (value, refuse) => {
    record(value, refuse);
    try {
      return parseOptions('is not valid', value, rules);
    } catch (error) {
      return refuse((error as Error).message);
    }
  };
}

/** Takes an object by one rule, and anything else by another. `shape` shows the object in a refusal. */
export function objectOr<A, B>(shape: string, object: Rule<A>, other: Rule<B>): Rule<A | B> {
  return (value, refuse) =>
    tagOf(value) === 'Object'
      ? object(value, refuse)
      : other(value, (reason) => refuse(`${reason} It can also be ${shape}.`));
}

export function listOf<T>(item: Rule<T>): Rule<T[]> {
  return (value, refuse) =>
    Array.isArray(value)
      ? Array.from(value, (each) => item(each, refuse))
      : refuse(`must be an array, not ${preview(value)}.`);
}

const UNITS: readonly [RegExp, number][] = [
  [/^(us|microseconds?)$/, 0.001],
  [/^(ms|milliseconds?)$/, 1],
  [/^(s|secs?|seconds?)$/, 1000],
  [/^(m|mins?|minutes?)$/, 60_000],
  [/^(h|hours?)$/, 3_600_000],
  [/^(d|days?)$/, 86_400_000],
  [/^(w|weeks?)$/, 604_800_000],
];
/** Node fires a longer timer at once. */
const MAX_DURATION = 2 ** 31 - 1;

function lengthOfTime(most: number, inWords: string): Rule<number> {
  return (value, refuse) => {
    let ms = typeof value === 'number' ? value : NaN;
    const match =
      typeof value === 'string' && /^(\d{1,15}(?:\.\d{1,15})?) ?([a-z]+)$/.exec(value.trim().toLowerCase());
    if (match) ms = Number(match[1]) * (UNITS.find(([unit]) => unit.test(match[2]))?.[1] ?? NaN);
    if (ms >= 0 && ms <= most) return ms;
    return refuse(
      `must be milliseconds or text such as "5s" or "1 minute", up to ${inWords}, not ${preview(value)}.`,
    );
  };
}

export const duration = lengthOfTime(MAX_DURATION, '24 days');
/** A length of event time, which no timer has to wait out. */
export const span = lengthOfTime(36_500 * 86_400_000, '36,500 days');

export const period: Rule<number> = (value, refuse) =>
  duration(value, refuse) || refuse('must be longer than 0.');

export const time: Rule<number> = (value, refuse) =>
  toTimestamp(value) ??
  refuse(`must be epoch milliseconds, a Date or an ISO 8601 string, not ${preview(value)}.`);
