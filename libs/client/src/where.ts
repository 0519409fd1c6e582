import { clientError } from './errors.js';
import { tagOf } from './options.js';

function refuse(reason: string): never {
  throw clientError('INVALID_FILTER', reason);
}

function toWire(value: unknown, path: string): unknown {
  const tag = tagOf(value);
  switch (tag) {
    case 'Null':
    case 'Boolean':
    case 'String':
      return value;
    case 'Number':
      return Number.isFinite(value) ? value : String(value);
    case 'BigInt':
      return String(value);
    case 'Date':
      return (value as Date).toJSON() ?? refuse(`${path} is an invalid Date.`);
    case 'Uint8Array':
      return btoa(Array.from(value as Uint8Array, (byte) => String.fromCharCode(byte)).join(''));
    case 'Array':
      return Array.from(value as unknown[], (item, n) => toWire(item, `${path}[${n}]`));
    case 'Object':
      return Object.fromEntries(
        Object.entries(value as object).map(([name, item]) => [name, toWire(item, `${path}.${name}`)]),
      );
    case 'Undefined':
      return refuse(`${path} is undefined. Leave it out to match every row, or use null to match NULL.`);
    default:
      return refuse(`${path} is a ${tag}, which a filter cannot hold.`);
  }
}

/** A copy of the filter as the wire writes it. What JSON would drop is refused, since the rest would match too much. */
export function wireWhere(where: unknown): object | undefined {
  if (where === undefined) return undefined;
  if (tagOf(where) !== 'Object') {
    refuse(
      "A client's `where` is an object, such as { total: { gt: 5 } }. SQL and functions are for the server.",
    );
  }
  return toWire(where, 'where') as object;
}
