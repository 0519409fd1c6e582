import { preview, type Column, type Schema } from '../../../data/src/index.js';
import type { Expression } from '../expression.js';
import { Refusal } from '../refusal.js';
import type { Identifier, Syntax } from '../syntax.js';

/** What the names in an expression mean. */
export interface Scope {
  /** It throws a Refusal for a name that it does not know. */
  column(identifier: Identifier, at: number): Expression;
  /** Binds what means something only in this scope. It sees each node first, and gives `undefined` for the rest. */
  intercept?(syntax: Syntax): Expression | undefined;
}

export function unknownColumn(schema: Schema, name: string, at?: number): Refusal {
  const reason = `"${schema.name}" has no column ${preview(name)}. ${schema.suggestColumn(name)}`;
  return new Refusal(reason, at, 'UNKNOWN_COLUMN', { topic: schema.name, column: name });
}

/** Those that a name can mean: the ones spelt just so, or else, unless it is quoted, the ones in another case. */
export function named<T extends { readonly name: string }>(
  candidates: readonly T[],
  { name, quoted }: Identifier,
): T[] {
  const exact = candidates.filter((candidate) => candidate.name === name);
  if (exact.length > 0 || quoted) return exact;
  const folded = name.toLowerCase();
  return candidates.filter((candidate) => candidate.name.toLowerCase() === folded);
}

function findColumn(schema: Schema, identifier: Identifier, at: number): Column {
  const { name, qualifier } = identifier;
  if (qualifier !== undefined && qualifier.toLowerCase() !== schema.name.toLowerCase()) {
    throw new Refusal(`${preview(qualifier)} is not the topic's name, which is "${schema.name}".`, at);
  }
  const exact = schema.column(name);
  if (exact) return exact;
  const alike = named(schema.columns, identifier);
  if (alike.length === 0) throw unknownColumn(schema, name, at);
  if (alike.length === 1) return alike[0];
  const names = alike.map((column) => `"${column.name}"`).join(' or ');
  throw new Refusal(`${name} could be ${names}. Put the name in double quotes.`, at);
}

export function topicScope(schema: Schema): Scope {
  return {
    column(identifier, at) {
      const { name, type, nullable, lane, nullLane } = findColumn(schema, identifier, at);
      return { kind: 'column', type: type.name, nullable, operands: [], name, lane, nullLane };
    },
  };
}
