import { malformed, shown } from './malformed.js';
import type { Cells } from './rows.js';

export interface Relation {
  readonly id: number;
  readonly columns: readonly { readonly name: string; readonly typeId: number }[];
}

/** Gets what messages say. The cells that it is given are overwritten by the next message. */
export interface Listener<Table extends { readonly wanted: readonly boolean[] }> {
  /** `final` is where the commit's record starts. */
  begin(xid: number, final: bigint): void;
  /** `end` is the position after the commit's record. */
  commit(end: bigint): void;
  /** Gives what is to stand for the table, with whether each of its columns is wanted. Nothing skips its changes. */
  relation(relation: Relation): Table | undefined;
  insert(table: Table, cells: Cells): void;
  /** `old` is there if the replica identity is full, or has changed. */
  update(table: Table, cells: Cells, old: Cells | undefined): void;
  delete(table: Table, old: Cells): void;
  truncate(table: Table): void;
}

const code = (letter: string): number => letter.charCodeAt(0);
const [BEGIN, COMMIT, RELATION, INSERT, UPDATE, DELETE, TRUNCATE, TYPE, ORIGIN] = Array.from(
  'BCRIUDTYO',
  code,
);
const [NEW, KEY, OLD, TEXT, NULL, UNCHANGED] = Array.from('NKOtnu', code);
/** Longer text is decoded by itself, so that keeping it does not keep the whole buffer's. */
const SHORT = 64;

export const isCommit = (bytes: Buffer, start: number): boolean => bytes[start] === COMMIT;

/** Reads version 1 of the protocol of Postgres's `pgoutput` plugin, with values as text. */
export class PgoutputDecoder<Table extends { readonly wanted: readonly boolean[] }> {
  private readonly tables = new Map<number, Table | undefined>();
  private readonly cells: Cells = [];
  private readonly old: Cells = [];
  private bytes: Buffer = Buffer.alloc(0);
  /** `bytes` with a character for each. Slicing it is several times as fast as decoding each short value. */
  private characters: string | undefined = undefined;
  private kind = 0;
  private at = 0;
  private end = 0;

  constructor(private readonly listener: Listener<Table>) {}

  /** Reads the one message that lies between `start` and `end`. */
  decode(bytes: Buffer, start: number, end: number): void {
    if (bytes !== this.bytes) this.characters = undefined;
    this.bytes = bytes;
    this.at = start;
    this.end = end;
    this.kind = 0;
    const kind = (this.kind = this.byte());
    if (kind === INSERT || kind === UPDATE || kind === DELETE) return this.change(kind);
    if (kind === BEGIN) {
      const at = this.skip(16);
      const xid = this.uint32();
      this.finish();
      this.listener.begin(xid, bytes.readBigUInt64BE(at));
    } else if (kind === COMMIT) {
      const at = this.skip(25);
      this.finish();
      this.listener.commit(bytes.readBigUInt64BE(at + 9));
    } else if (kind === RELATION) this.relation();
    else if (kind === TRUNCATE) this.truncate();
    else if (kind !== TYPE && kind !== ORIGIN) throw this.malformed('it is of no known kind');
  }

  private change(kind: number): void {
    const { listener, cells } = this;
    const table = this.table();
    if (!table) return;
    let part = this.byte();
    let old: Cells | undefined;
    if (kind !== INSERT && (part === KEY || part === OLD)) {
      this.tuple(table, (old = this.old));
      if (kind === DELETE) {
        this.finish();
        return listener.delete(table, old);
      }
      part = this.byte();
    }
    if (part !== NEW || kind === DELETE) throw this.malformed(`it has a row marked ${shown(part)}`);
    this.tuple(table, cells);
    this.finish();
    if (kind === INSERT) listener.insert(table, cells);
    else listener.update(table, cells, old);
  }

  private relation(): void {
    const id = this.uint32();
    this.name();
    this.name();
    this.skip(1);
    const columns = Array.from({ length: this.uint16() }, () => {
      this.skip(1);
      const column = { name: this.name(), typeId: this.uint32() };
      this.skip(4);
      return column;
    });
    this.finish();
    this.tables.set(id, this.listener.relation({ id, columns }));
  }

  private truncate(): void {
    const tables: (Table | undefined)[] = [];
    const count = this.uint32();
    this.skip(1);
    while (tables.length < count) tables.push(this.table());
    this.finish();
    for (const table of tables) if (table) this.listener.truncate(table);
  }

  private table(): Table | undefined {
    const id = this.uint32();
    const table = this.tables.get(id);
    if (!table && !this.tables.has(id)) throw this.malformed(`relation ${id} has not been described`);
    return table;
  }

  private tuple({ wanted }: Table, cells: Cells): void {
    const count = this.uint16();
    if (count !== wanted.length)
      throw this.malformed(`it has ${count} columns, and its relation ${wanted.length}`);
    for (let n = 0; n < count; n++) {
      const form = this.byte();
      if (form === TEXT) {
        const start = this.skip(this.uint32());
        cells[n] = wanted[n] ? this.text(start, this.at) : null;
      } else if (form === NULL) cells[n] = null;
      else if (form === UNCHANGED && (this.kind !== INSERT || !wanted[n])) cells[n] = undefined;
      else throw this.malformed(`it has a value marked ${shown(form)}`);
    }
  }

  private text(start: number, end: number): string {
    const { bytes } = this;
    if (end - start > SHORT || bytes.length > 2 ** 20) return bytes.toString('utf8', start, end);
    let bits = 0;
    for (let at = start; at < end; at++) bits |= bytes[at];
    if (bits > 127) return bytes.toString('utf8', start, end);
    return (this.characters ??= bytes.toString('latin1')).slice(start, end);
  }

  private name(): string {
    const zero = this.bytes.indexOf(0, this.at);
    const start = this.skip(zero < 0 ? Infinity : zero + 1 - this.at);
    return this.bytes.toString('utf8', start, zero);
  }

  private byte(): number {
    return this.bytes[this.skip(1)];
  }

  private uint16(): number {
    const at = this.skip(2);
    return (this.bytes[at] << 8) | this.bytes[at + 1];
  }

  private uint32(): number {
    const { bytes } = this;
    const at = this.skip(4);
    return ((bytes[at] << 24) | (bytes[at + 1] << 16) | (bytes[at + 2] << 8) | bytes[at + 3]) >>> 0;
  }

  /** Gives where the skipped bytes start. */
  private skip(count: number): number {
    const { at } = this;
    if (count > this.end - at) throw this.malformed('it ends early');
    this.at = at + count;
    return at;
  }

  private finish(): void {
    if (this.at < this.end) throw this.malformed(`it has ${this.end - this.at} bytes too many`);
  }

  private malformed(reason: string): Error {
    return malformed(`pgoutput message ${shown(this.kind)}`, reason);
  }
}
