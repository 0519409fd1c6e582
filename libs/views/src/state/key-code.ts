import { mix, mixText } from '../../../data/src/index.js';
import { laneTypeOf, type Field, type Scalar } from '../../../sql/src/runtime.js';
import { compareBytes } from '../../../sql/src/values/bytes.js';
import { spanOf } from '../../../sql/src/values/interval.js';
import { formatJson, readJson } from '../../../sql/src/values/json.js';
import { compareNumerics } from '../../../sql/src/values/numeric.js';

/** Code for a cell that is cheap to repeat. `value` is what a lane stores, also when the cell is NULL. */
export interface Term {
  readonly value: string;
  readonly isNull?: string;
}

/** Code that looks a key up in a `KeyTable`. */
export interface KeyCode {
  /** Declares locals. The rest are statements. */
  readonly setup: string;
  /** Sets the variable to the key's slot, or to -1. */
  readonly find: string;
  /** Follows a `find` that gave -1, in the same block. It adds the key, and sets the variable to its slot. */
  readonly insert: string;
}

const POINT = 46;
const ZERO = 48;

/** Leaves out the zeros that end a fraction, without making a string of the rest. */
function mixNumeric(seed: number, text: string): number {
  let end = text.length;
  if (text.charCodeAt(end - 1) === ZERO && text.includes('.')) {
    while (text.charCodeAt(end - 1) === ZERO) end--;
    if (text.charCodeAt(end - 1) === POINT) end--;
  }
  return mixText(seed, text, end);
}

function mixBytes(seed: number, bytes: Uint8Array): number {
  let hash = seed;
  for (let n = 0; n < bytes.length; n++) hash = mix(hash, bytes[n]);
  return mix(hash, bytes.length);
}

function jsonKey(stored: string): string {
  return formatJson(readJson(stored).value);
}

function mixJson(seed: number, stored: string): number {
  const text = jsonKey(stored);
  return mixText(seed, text, text.length);
}

/** What the code of this file needs to have bound. */
export function keyBindings(): Record<string, unknown> {
  const { buffer } = new Float64Array(1);
  return {
    ...{ mix, mixText, mixNumeric, mixBytes, mixJson, jsonKey, compareBytes, compareNumerics, spanOf },
    asFloat: new Float64Array(buffer),
    asBigint: new BigInt64Array(buffer),
    asWords: new Int32Array(buffer),
  };
}

/** The cell of `field` in row `at`, where `lanes(n)` is code for lane n. */
export function termOf(field: Field, lanes: (lane: number) => string, at: string): Term {
  const value = `${lanes(field.lane)}[${at}]`;
  if (field.nullLane > 0) return { value, isNull: `(${lanes(field.nullLane)}[${at}] !== 0)` };
  return { value, isNull: field.nullable ? `(${value} === null)` : undefined };
}

/** What an object cell takes on the heap, beside the pointer to it. A character counts as one byte. */
export function contentBytes(type: Scalar, cell: { length: number }): number {
  return type === 'interval' ? 72 : (type === 'bytes' ? 200 : 20) + cell.length;
}

/** Code for `contentBytes`, or `undefined` for a type of fixed width. It needs no bindings. */
export function sizeCode(type: Scalar, { value, isNull }: Term): string | undefined {
  if (laneTypeOf(type) !== 'object') return undefined;
  const size = contentBytes(type, '') + (type === 'interval' ? '' : ` + ${value}.length`);
  return isNull ? `(${isNull} ? 0 : ${size})` : `(${size})`;
}

function hashCode(type: Scalar, value: string, hash: string): string {
  const words = `${hash} = mix(mix(${hash}, asWords[0]), asWords[1]);`;
  switch (type) {
    case 'boolean':
    case 'smallint':
    case 'int':
      return `${hash} = mix(${hash}, ${value});`;
    case 'bigint':
      return `asBigint[0] = ${value}; ${words}`;
    // These are finite, and whole but for microseconds. Arithmetic is quicker than a trip through memory for the bits.
    case 'int53':
    case 'date':
    case 'timestamp':
      return `${hash} = mix(mix(${hash}, (${value} * 1024) | 0), (${value} * ${2 ** -22}) | 0);`;
    case 'interval':
      return `asBigint[0] = spanOf(${value}); ${words}`;
    case 'text':
    case 'uuid':
      return `${hash} = mixText(${hash}, ${value}, ${value}.length);`;
    case 'numeric':
      return `${hash} = mixNumeric(${hash}, ${value});`;
    case 'bytes':
      return `${hash} = mixBytes(${hash}, ${value});`;
    case 'json':
      return `${hash} = mixJson(${hash}, ${value});`;
    default:
      // NaN has many bit patterns, so any one number stands for it. Adding 0 turns -0 into 0.
      return `asFloat[0] = ${value} === ${value} ? ${value} + 0 : 0.1; ${words}`;
  }
}

/** Declares `hash` as the hash of a key. */
export function keyHashCode(
  fields: readonly Field[],
  key: readonly Term[],
  hash: string,
  seed: string,
): string {
  const steps = key.map(({ value, isNull }, n) => {
    const code = hashCode(fields[n].type, value, hash);
    return isNull ? `if (${isNull}) ${hash} = mix(${hash}, 0x5bd1e995); else { ${code} }` : code;
  });
  return `let ${hash} = ${seed}; ${steps.join('\n')} ${hash} = Math.imul(${hash}, 0x85ebca6b);`;
}

function equalCode(type: Scalar, a: string, b: string): string {
  if (type === 'real' || type === 'double') return `(${a} === ${b} || (${a} !== ${a} && ${b} !== ${b}))`;
  if (type === 'numeric') return `(${a} === ${b} || compareNumerics(${a}, ${b}) === 0)`;
  if (type === 'json') return `(${a} === ${b} || jsonKey(${a}) === jsonKey(${b}))`;
  if (type === 'bytes') return `compareBytes(${a}, ${b}) === 0`;
  if (type === 'interval') return `spanOf(${a}) === spanOf(${b})`;
  return `${a} === ${b}`;
}

function matchCode(type: Scalar, a: Term, b: Term): string {
  const equal = equalCode(type, a.value, b.value);
  if (!a.isNull && !b.isNull) return equal;
  const [left, right] = [a.isNull ?? 'false', b.isNull ?? 'false'];
  return `(${left} || ${right} ? ${left} === ${right} : ${equal})`;
}

/**
 * For a loop that cannot afford a call for each row. `table` is the name bound to the table, and starts the name of
 * every local. While they are in scope, nothing but `insert` may add to the table.
 */
export function keyCode(
  table: string,
  fields: readonly Field[],
  key: readonly Term[],
  slot: string,
): KeyCode {
  const [hash, buckets, shift, at] = ['Hash', 'Buckets', 'Shift', 'At'].map((name) => table + name);
  const lane = (n: number): string => `${table}Lane${n}`;
  const lanes = fields.flatMap((field) => (field.nullLane > 0 ? [field.lane, field.nullLane] : [field.lane]));
  const loads = [
    `${buckets} = ${table}.buckets`,
    `${shift} = ${table}.shift`,
    ...lanes.map((n) => `${lane(n)} = ${table}.keys[${n}]`),
  ].join(', ');
  const given = key.map(({ isNull }, n) => ({ value: `${table}Key${n}`, isNull }));
  const matches = fields.map((field, n) => matchCode(field.type, given[n], termOf(field, lane, slot)));
  const writes = fields.map((field, n) => {
    const flag =
      field.nullLane > 0 ? `${lane(field.nullLane)}[${slot}] = ${given[n].isNull ?? 'false'} ? 1 : 0;` : '';
    return `${lane(field.lane)}[${slot}] = ${given[n].value}; ${flag}`;
  });
  const sizes = fields.flatMap(({ type }, n) => sizeCode(type, given[n]) ?? []);
  return {
    setup: `const ${table}Seed = ${table}.seed; let ${loads};`,
    find: `
      ${key.map(({ value }, n) => `const ${given[n].value} = ${value};`).join(' ')}
      ${keyHashCode(fields, given, hash, `${table}Seed`)}
      for (let ${at} = (${hash} >>> ${shift}) << 1; ; ${at} = (${at} + 2) & (${buckets}.length - 1)) {
        ${slot} = ${buckets}[${at} + 1] - 1;
        if (${slot} < 0 || (${[`${buckets}[${at}] === ${hash}`, ...matches].join(' && ')})) break;
      }`,
    insert: `${slot} = ${table}.claim(${hash}, ${sizes.join(' + ') || 0}); ${loads}; ${writes.join(' ')}`,
  };
}
