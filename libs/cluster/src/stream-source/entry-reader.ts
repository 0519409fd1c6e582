import { badOption } from '../../../core/src/connectors/feeder-options.js';
import { isUtf8 } from 'node:buffer';
import {
  parseExactJson,
  preview,
  RingsideError,
  tagOf,
  wireRowReader,
  type Column,
  type Schema,
} from '../../../data/src/index.js';
import type { Settings } from './options.js';

export interface Entry {
  readonly id: string;
  /** Names and values, by turns. */
  readonly fields: readonly Buffer[];
}

export interface EntryChange {
  readonly op: 'push' | 'delete';
  readonly row: object;
}

const NUMBER = /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i;
/** How many unknown fields are named in the log. */
const MAX_WARNINGS = 20;

function refuse(reason: string, column?: string): never {
  throw new RingsideError('INVALID_ROW', column ? `Column "${column}": ${reason}` : reason, { column });
}

function textOf(bytes: Buffer, column?: string): string {
  return isUtf8(bytes) ? bytes.toString() : refuse('it is not UTF-8 text.', column);
}

function parseJson(text: string, column?: string): unknown {
  try {
    return parseExactJson(text);
  } catch {
    return refuse(`${preview(text)} is not JSON.`, column);
  }
}

/** Turns a stream's entries into a source's writes. */
export class EntryReader {
  /** By the name of the field. */
  private readonly columns = new Map<string, Column>();
  private readonly conditions: ReadonlyMap<string, string>;
  private readonly fromJson: (row: unknown, number: number) => unknown;
  private readonly unknown = new Set<string>();

  constructor(
    private readonly schema: Schema,
    private readonly settings: Settings,
    private readonly warn: (message: string) => void,
  ) {
    const { owner, idColumn, deleteWhen } = settings;
    const renames = new Map(Object.entries(settings.columns ?? {}));
    const named = { columns: [...renames.keys()], idColumn: idColumn === undefined ? [] : [idColumn] };
    for (const [option, names] of Object.entries(named))
      for (const name of names.filter((each) => !schema.column(each)))
        throw badOption(owner, option, `names "${name}", which is no column. ${schema.suggestColumn(name)}`);
    if (idColumn !== undefined && schema.column(idColumn)?.type.name !== 'text')
      throw badOption(owner, 'idColumn', 'must name a text column.');
    if (deleteWhen && !schema.keyed) throw badOption(owner, 'deleteWhen', 'needs a source with a key.');
    for (const column of schema.columns.filter(({ name }) => name !== idColumn)) {
      const field = renames.get(column.name) ?? column.name;
      if (this.columns.has(field))
        throw badOption(owner, 'columns', `gives field "${field}" to two columns.`);
      this.columns.set(field, column);
    }
    this.conditions = new Map(Object.entries(deleteWhen ?? {}));
    this.fromJson = wireRowReader(schema);
  }

  /** It throws `INVALID_ROW`. What is wrong in other ways is left for the write to refuse. */
  read({ id, fields }: Entry): EntryChange {
    const { json, idColumn } = this.settings;
    const own = new Map<string, Buffer>();
    for (let at = 0; at < fields.length; at += 2) {
      const name = fields[at].toString();
      if (own.has(name)) refuse(`It has field ${preview(name)} twice.`);
      own.set(name, fields[at + 1]);
    }
    const values = json === undefined ? own : this.membersOf(own, json);
    let isDelete = this.conditions.size > 0;
    for (const [name, value] of this.conditions)
      isDelete &&= String(own.get(name) ?? values.get(name)) === value;
    // Without a prototype, a column may be called "__proto__".
    const row = (this.schema.column('__proto__') ? Object.create(null) : {}) as Record<string, unknown>;
    for (const [name, value] of values) {
      const column = this.columns.get(name);
      if (!column) this.passOver(name);
      else if (isDelete && !this.schema.key.includes(column)) continue;
      else if (json === undefined) row[column.name] = this.convert(column, value as Buffer);
      else row[column.name] = isTime(column) && typeof value === 'number' ? this.time(column, value) : value;
    }
    if (idColumn !== undefined && !isDelete) row[idColumn] = id;
    return { op: isDelete ? 'delete' : 'push', row: this.fromJson(row, 0) as object };
  }

  private membersOf(own: ReadonlyMap<string, Buffer>, field: string): Map<string, unknown> {
    const value = parseJson(textOf(own.get(field) ?? refuse(`It has no field "${field}".`)));
    if (tagOf(value) !== 'Object') refuse(`Field "${field}" must hold a JSON object, not ${preview(value)}.`);
    return new Map(Object.entries(value as object));
  }

  private passOver(name: string): void {
    const { unknown, settings } = this;
    if (settings.unknownFields === 'ignore' || this.conditions.has(name)) return;
    const reason = `Field ${preview(name)} is no column of source "${this.schema.name}"`;
    if (settings.unknownFields === 'refuse') refuse(`${reason}.`);
    if (unknown.has(name) || unknown.size === MAX_WARNINGS) return;
    unknown.add(name);
    this.warn(`${reason}, so it is left out. Map it in "columns", or set "unknownFields" to "ignore".`);
  }

  private convert(column: Column, bytes: Buffer): unknown {
    const { name, type, nullable } = column;
    if (type.name === 'bytes') return bytes;
    const text = textOf(bytes, name);
    if (type.name === 'text') return text;
    if (text === '' && nullable) return null;
    if (type.name === 'json') return parseJson(text, name);
    if (type.name === 'boolean')
      return /^(true|t|yes|y|1)$/i.test(text) || (/^(false|f|no|n|0)$/i.test(text) ? false : text);
    if (type.name === 'real' || type.name === 'double') {
      if (/^(nan|[+-]?inf(inity)?)$/i.test(text)) return Number(text.replace(/inf.*/i, 'Infinity'));
      return NUMBER.test(text) && Number.isFinite(Number(text)) ? Number(text) : text;
    }
    if (isTime(column)) return NUMBER.test(text) ? this.time(column, Number(text)) : text;
    const isSmall = type.name === 'int' || type.name === 'smallint';
    return isSmall && /^[+-]?\d{1,15}(\.0+)?$/.test(text) ? Number(text) : text;
  }

  private time({ name }: Column, count: number): number {
    const { epoch } = this.settings;
    if (epoch) return epoch === 's' ? count * 1000 : epoch === 'us' ? count / 1000 : count;
    // As milliseconds these are the years 1973 to 2286. As seconds they are past 5000, and as microseconds early in 1970.
    if (count >= 1e11 && count < 1e13) return count;
    return refuse(`it is not clear what ${count} counts. Set option "epoch" to "s", "ms" or "us".`, name);
  }
}

function isTime({ type }: Column): boolean {
  return type.name === 'timestamp' || type.name === 'date';
}
