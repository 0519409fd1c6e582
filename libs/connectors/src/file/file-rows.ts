import { preview, RingsideError, type Schema } from '../../../data/src/index.js';
import { arrowRecords } from './arrow-records.js';
import { ColumnNames, type FileRecord } from './column-names.js';
import { UNSETTLED } from './convention.js';
import { csvRecords } from './csv-records.js';
import { invalidFile, refusedRow } from './invalid-file.js';
import { jsonRecords } from './json-records.js';
import type { OpenFile } from './open-file.js';
import { ValueReader } from './value-reader.js';

const READERS = { csv: csvRecords, json: jsonRecords, jsonl: jsonRecords, arrow: arrowRecords };
const TOTAL = /^((grand|sub) ?)?(totals?|sum|summe|gesamt|totaal|totale)( ?\(.*\))?:?$/i;
/** A note or two may stand below the totals. */
const TAIL_ROWS = 3;

export interface FileRow {
  readonly line: number;
  readonly row: Readonly<Record<string, unknown>>;
}

type Write = (rows: object[]) => Promise<void>;

/** The rows of a file, for one source. `check` reads them all once, and then `batches` gives them. */
export class FileRows {
  private readonly columns: ColumnNames;
  private readonly values: ValueReader | undefined;
  private firstLine: number | undefined = undefined;

  constructor(
    private readonly file: OpenFile,
    schema: Schema,
  ) {
    this.columns = new ColumnNames(schema, file.settings);
    this.values = file.settings.format === 'arrow' ? undefined : new ValueReader(file.settings);
  }

  /** The last line may be the one that shows how the first is to be read. `rehearse` checks rows without writing them. */
  async check(rehearse?: Write): Promise<void> {
    let unsettledUntil = 0;
    let tail: FileRecord[] = [];
    for await (const records of this.records()) {
      const batch = records.map((record) => this.rowOf(record));
      const settled = batch.filter((row) => row !== undefined);
      tail = [...tail, ...records.slice(-TAIL_ROWS)].slice(-TAIL_ROWS);
      if (settled.length < batch.length) unsettledUntil = records[records.length - 1].line;
      if (rehearse) await this.write(settled, rehearse);
    }
    for (const record of tail) this.assertNoTotal(record);
    this.values?.settle();
    if (!rehearse || unsettledUntil === 0) return;
    for await (const batch of this.batches()) {
      if (batch[0].line > unsettledUntil) break;
      await this.write(batch, rehearse);
    }
  }

  /** Those after the first `skipped` rows. No batch is empty. */
  async *batches(skipped = 0): AsyncGenerator<FileRow[]> {
    for await (const records of this.records()) {
      if (skipped < records.length)
        yield records.slice(skipped).map((record) => this.rowOf(record) as FileRow);
      skipped = Math.max(0, skipped - records.length);
    }
  }

  /** Gives rows to the source, and names the line of one that it refuses. */
  async write(batch: readonly FileRow[], write: Write): Promise<void> {
    try {
      await write(batch.map(({ row }) => row));
    } catch (error) {
      if (!(error instanceof RingsideError) || typeof error.details.row !== 'number') throw error;
      throw refusedRow(this.file.settings, batch[error.details.row].line, error);
    }
  }

  private async *records(): AsyncGenerator<FileRecord[]> {
    const { format, skipFirst = 0, skipLast = 0 } = this.file.settings;
    let unwanted = skipFirst;
    let held: FileRecord[] = [];
    for await (const records of READERS[format](this.file, this.columns)) {
      held = held.concat(records.slice(unwanted));
      unwanted = Math.max(0, unwanted - records.length);
      if (held.length > skipLast) yield held.splice(0, held.length - skipLast);
    }
  }

  /** Gives `undefined` if a value is unsettled. */
  private rowOf(record: FileRecord): FileRow | undefined {
    const { line, fields, values, fault } = record;
    const { settings } = this.file;
    // Without a prototype, a column may be called "__proto__".
    const row = (this.columns.schema.column('__proto__') ? Object.create(null) : {}) as Record<
      string,
      unknown
    >;
    let isSettled = true;
    this.firstLine ??= line;
    try {
      if (fault)
        throw invalidFile(settings, { line }, `${fault} Option "skipLast" leaves out rows below the data.`);
      for (let n = 0; n < fields.length; n++) {
        const column = fields[n];
        if (!column) continue;
        const value = this.values ? this.values.read(column, values[n], line) : values[n];
        if (value === UNSETTLED) isSettled = false;
        row[column.name] = value;
      }
    } catch (thrown) {
      this.assertNoTotal(record);
      const { code, message, details } = thrown as RingsideError;
      if (settings.format !== 'csv' || line !== this.firstLine || (details.option ?? 'nulls') !== 'nulls')
        throw thrown;
      throw new RingsideError(
        code,
        `${message} If this row belongs to the header, set option "skipFirst".`,
        details,
      );
    }
    return isSettled ? { line, row } : undefined;
  }

  /** Where the first column is text, a spreadsheet's totals would pass for a row, and double every sum. */
  private assertNoTotal({ line, values }: FileRecord): void {
    const { settings } = this.file;
    if (settings.format !== 'csv' || settings.skipLast !== undefined) return;
    const value = values.find((each) => each !== '') as string;
    if (!TOTAL.test(value)) return;
    const reason = `${preview(value)} looks like the start of a row of totals. Set option "skipLast" to the number of rows from it to the end, or to 0 if it is data.`;
    throw invalidFile(settings, { line, value, option: 'skipLast' }, reason);
  }
}
