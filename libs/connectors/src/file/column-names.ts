import { suggest, type Column, type Schema } from '../../../data/src/index.js';
import { badOption } from '../../../core/src/connectors/feeder-options.js';
import { invalidFile } from './invalid-file.js';
import type { FileSettings } from './options.js';

/** For each field of a record, the column that it fills, if any. */
export type Fields = readonly (Column | undefined)[];

/** One row as the file has it. */
export interface FileRecord {
  readonly line: number;
  readonly fields: Fields;
  readonly values: readonly unknown[];
  /** Why it cannot be a row. */
  readonly fault?: string;
}

/** "Order ID", "order_id" and "orderId" are one name. */
function fold(name: string): string {
  return name
    .normalize('NFKC')
    .toLowerCase()
    .replace(/[\s_.\u200B\uFEFF-]/g, '');
}

/** Matches the names in a file with a source's columns. */
export class ColumnNames {
  private readonly wanted: readonly { column: Column; name: string; folded: string }[];

  constructor(
    readonly schema: Schema,
    private readonly settings: FileSettings,
  ) {
    const renamed = new Map(Object.entries(settings.columns ?? {}));
    for (const name of renamed.keys())
      if (!schema.column(name))
        throw badOption(
          settings.owner,
          'columns',
          `names "${name}", which is no column of the source. ${schema.suggestColumn(name)}`,
        );
    this.wanted = schema.columns.flatMap((column) => {
      const name = renamed.has(column.name) ? renamed.get(column.name) : column.name;
      return name ? [{ column, name, folded: fold(name) }] : [];
    });
  }

  get all(): string[] {
    return this.wanted.map(({ name }) => name);
  }

  /** How many of the columns are among these names. */
  score(names: readonly string[]): number {
    const folded = new Set(names.map(fold));
    return this.wanted.filter((each) => folded.has(each.folded)).length;
  }

  /** With `isHeader`, these are all the names that the file has. */
  match(names: readonly string[], line: number | undefined, isHeader: boolean): Fields {
    const refuse = (column: string | undefined, reason: string): never => {
      throw invalidFile(this.settings, { line, column, option: 'columns' }, reason);
    };
    const folded = names.map(fold);
    const fields: (Column | undefined)[] = names.map(() => undefined);
    const indexes = (test: (n: number) => boolean): number[] => [...names.keys()].filter(test);
    const exact = new Set(this.all);
    const absent = this.wanted.filter(({ column, name, folded: sought }) => {
      const same = indexes((n) => names[n] === name);
      const found = same.length > 0 ? same : indexes((n) => folded[n] === sought && !exact.has(names[n]));
      if (found.length > 1)
        refuse(
          column.name,
          `fields ${found.map((n) => `${n + 1} ("${names[n]}")`).join(' and ')} could each be it. Rename one, or give the exact name in option "columns".`,
        );
      if (found.length === 0) return true;
      if (fields[found[0]])
        refuse(
          column.name,
          `"${names[found[0]]}" is also column "${fields[found[0]]?.name}". Tell them apart in option "columns".`,
        );
      fields[found[0]] = column;
      return false;
    });
    const spare = names.filter((name, n) => !fields[n] && name !== '');
    // A misspelled name would leave a nullable column empty without a word.
    for (const { column, name } of absent) {
      const hint = suggest(name, spare);
      const isNamed = Object.hasOwn(this.settings.columns ?? {}, column.name);
      if (isNamed ? isHeader : hint.startsWith('Did you mean'))
        refuse(
          column.name,
          `the file has no "${name}". ${hint} Give its name in option "columns", or null if it has none.`,
        );
    }
    if (absent.length === this.wanted.length) {
      const nested = isHeader
        ? ''
        : ' If the rows are inside this object, name their place in option "within".';
      refuse(
        undefined,
        `it has none of the columns ${this.all.join(', ')}. Give their names in option "columns".${nested}`,
      );
    }
    return fields;
  }
}
