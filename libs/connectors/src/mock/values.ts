import { formatDecimal } from '../../../data/src/decimal.js';
import { DAY, type Column } from '../../../data/src/index.js';
import type { Dice } from './dice.js';

/** `time` is that of the change, in epoch milliseconds. */
export type Maker = (dice: Dice, time: number) => unknown;

export interface Range {
  readonly min: number;
  readonly max: number;
}

const FIRST_KEY_DAY = Date.UTC(2024, 0, 1);
const PEOPLE = [
  'Ada',
  'Bruno',
  'Chen',
  'Dara',
  'Elif',
  'Femi',
  'Greta',
  'Hugo',
  'Ines',
  'Jun',
  'Kofi',
  'Lena',
];
const FAMILIES = [
  'Alvarez',
  'Berg',
  'Costa',
  'Dubois',
  'Evans',
  'Fischer',
  'Gupta',
  'Haddad',
  'Ito',
  'Novak',
];
const WORDS = ['amber', 'birch', 'cedar', 'delta', 'ember', 'fjord', 'grove', 'harbor', 'iris', 'juniper'];

function among(...choices: string[]): Maker {
  return (dice) => dice.pick(choices);
}

/** By the last word of a column's name. */
const TEXTS: readonly [RegExp, Maker][] = [
  [/^e?mail$/, (dice) => `${dice.pick(PEOPLE)}.${dice.pick(FAMILIES)}@example.com`.toLowerCase()],
  [/^(name|customer|user|author|owner)$/, (dice) => `${dice.pick(PEOPLE)} ${dice.pick(FAMILIES)}`],
  [/^(status|state)$/, among('new', 'pending', 'active', 'done', 'cancelled')],
  [/^city$/, among('Berlin', 'Lagos', 'Lima', 'Mumbai', 'Osaka', 'Sydney', 'Toronto')],
  [/^country$/, among('AU', 'BR', 'CA', 'DE', 'IN', 'JP', 'NG', 'US')],
  [/^region$/, among('north', 'east', 'south', 'west')],
  [/^currency$/, among('EUR', 'GBP', 'JPY', 'USD')],
  [/^(symbol|ticker)$/, among('ACME', 'BOLT', 'CRUX', 'DYNE', 'ECHO', 'FLUX')],
  [/^side$/, among('buy', 'sell')],
  [/^(url|link)$/, (dice) => `https://example.com/${dice.pick(WORDS)}`],
  [
    /^(note|text|title|message|comment|description)$/,
    (dice) => [0, 1, 2].map(() => dice.pick(WORDS)).join(' '),
  ],
];

const RANGES: readonly [RegExp, Range][] = [
  [/^(lat|latitude)$/, { min: -90, max: 90 }],
  [/^(lon|lng|longitude)$/, { min: -180, max: 180 }],
  [/^(qty|quantity|count)$/, { min: 1, max: 20 }],
  [/^age$/, { min: 18, max: 90 }],
  [/^(temp|temperature)$/, { min: -10, max: 40 }],
  [/^(percent|pct|score|humidity)$/, { min: 0, max: 100 }],
];

export function lastWord(name: string): string {
  const words = name.replace(/([a-z])([A-Z])/g, '$1 $2').toLowerCase();
  return /[a-z]*$/.exec(words.slice(-40))?.[0] ?? '';
}

/** How many values `keyValue` has for a column. */
export function keyCapacity({ type }: Column): number {
  if (type.name === 'boolean') return 2;
  if (type.name === 'smallint') return 2 ** 15 - 1;
  if (type.name === 'int') return 2 ** 31 - 1;
  if (type.name === 'real' || type.name === 'date') return 2 ** 24;
  const { precision = 15, scale = 0 } = type;
  return 10 ** Math.min(15, precision - scale || precision) - 1;
}

/** A different value for each index. It depends on the type alone, so that sources can be joined. */
export function keyValue({ type }: Column, index: number): unknown {
  const n = index + 1;
  switch (type.name) {
    case 'boolean':
      return index === 1;
    case 'text':
      return `K${String(n).padStart(4, '0')}`;
    case 'uuid':
      return `00000000-0000-4000-8000-${n.toString(16).padStart(12, '0')}`;
    case 'bytes':
      return Buffer.from(n.toString(16).padStart(12, '0'), 'hex');
    case 'timestamp':
      return FIRST_KEY_DAY + index * 1000;
    case 'date':
      return FIRST_KEY_DAY + index * DAY;
    case 'numeric':
      return formatDecimal(BigInt(n), type.precision === type.scale ? (type.scale ?? 0) : 0);
    default:
      return n;
  }
}

/** `undefined` if the column holds no numbers, or none in the range. */
export function numberMaker({ type }: Column, { min, max }: Range): Maker | undefined {
  if (type.name === 'real' || type.name === 'double')
    return (dice) =>
      Math.min(max, Math.max(min, Number((min + dice.fraction() * (max - min)).toPrecision(6))));
  if (!['smallint', 'int', 'bigint', 'numeric'].includes(type.name)) return undefined;
  const places = type.name === 'numeric' ? Math.min(type.scale ?? 2, 6) : 0;
  const most = 10 ** ((type.precision ?? Infinity) - (type.scale ?? 0) + places) - 1;
  // Rounding first keeps 0.07 × 100, which is a little over 7, from becoming 8.
  const units = (bound: number): number => Number((bound * 10 ** places).toPrecision(15));
  const low = Math.max(Math.ceil(units(min)), -most);
  const high = Math.min(Math.floor(units(max)), most);
  if (low > high) return undefined;
  const whole = (dice: Dice): number => low + dice.below(high - low + 1);
  return type.name === 'numeric' ? (dice) => formatDecimal(BigInt(whole(dice)), places) : whole;
}

/** Values that suit a column's type and, where it is a common one, its name. */
export function plausibleMaker(column: Column): Maker {
  const word = lastWord(column.name);
  switch (column.type.name) {
    case 'boolean':
      return (dice) => dice.fraction() < 0.5;
    case 'text':
      return TEXTS.find(([names]) => names.test(word))?.[1] ?? among(...WORDS);
    case 'uuid':
      return (dice) =>
        'xxxxxxxx-xxxx-4xxx-8xxx-xxxxxxxxxxxx'.replace(/x/g, () => dice.below(16).toString(16));
    case 'bytes':
      return (dice) => Uint8Array.from({ length: 8 }, () => dice.below(256));
    case 'json':
      return (dice) => ({ tag: dice.pick(WORDS), score: dice.below(100) });
    case 'timestamp':
      return (_, time) => time;
    case 'date':
      return (dice, time) => time - dice.below(30) * DAY;
    default: {
      const range = RANGES.find(([names]) => names.test(word))?.[1];
      return (range && numberMaker(column, range)) ?? (numberMaker(column, { min: 0, max: 1000 }) as Maker);
    }
  }
}
