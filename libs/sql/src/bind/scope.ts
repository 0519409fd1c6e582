import { preview, type Column, type Schema } from '../../../data/src/index.js';
import { Refusal } from '../refusal.js';
import type { Identifier } from '../syntax.js';

/** What the names in an expression mean. */
export interface Scope {
  /** It throws a Refusal for a name that it does not know. */
  column(identifier: Identifier, at: number): Column;
}

export function unknownColumn(schema: Schema, name: string, at?: number): Refusal {
  const reason = `"${schema.name}" has no column ${preview(name)}. ${schema.suggestColumn(name)}`;
  return new Refusal(reason, at, 'UNKNOWN_COLUMN', { topic: schema.name, column: name });
}

export function topicScope(schema: Schema): Scope {
  return {
    column({ name, quoted, qualifier }, at) {
      if (qualifier !== undefined && qualifier.toLowerCase() !== schema.name.toLowerCase()) {
        throw new Refusal(`${preview(qualifier)} is not the topic's name, which is "${schema.name}".`, at);
      }
      const exact = schema.column(name);
      if (exact) return exact;
      const folded = name.toLowerCase();
      const alike = quoted ? [] : schema.columns.filter((column) => column.name.toLowerCase() === folded);
      if (alike.length === 0) throw unknownColumn(schema, name, at);
      if (alike.length === 1) return alike[0];
      const names = alike.map((column) => `"${column.name}"`).join(' or ');
      throw new Refusal(`${name} could be ${names}. Put the name in double quotes.`, at);
    },
  };
}
