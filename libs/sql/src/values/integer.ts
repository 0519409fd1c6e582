import { invalidInput, outOfRange } from './failure.js';

const INTEGER = /^([+-]?)(\d+(?:_\d+)*|0x(?:_?[\da-f])+|0o(?:_?[0-7])+|0b(?:_?[01])+)$/i;

/** `| 0` also turns -0, which no integer is, into 0. */
export function checkSmallint(value: number): number {
  return value >= -32_768 && value <= 32_767 ? value | 0 : outOfRange('smallint');
}

export function checkInt(value: number): number {
  return value >= -2_147_483_648 && value <= 2_147_483_647 ? value | 0 : outOfRange('int');
}

export function checkInt53(value: number): number {
  return Math.abs(value) <= Number.MAX_SAFE_INTEGER ? value + 0 : outOfRange('a count or a sum of integers');
}

export function checkBigint(value: bigint): bigint {
  return BigInt.asIntN(64, value) === value ? value : outOfRange('bigint');
}

export function parseInteger(text: string, type: string): bigint {
  const match = (text.length <= 1000 && INTEGER.exec(text.trim())) || invalidInput(type, text);
  const size = BigInt(match[2].replaceAll('_', ''));
  return match[1] === '-' ? -size : size;
}
