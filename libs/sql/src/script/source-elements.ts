import type { ColumnDef, Constraint, Node } from 'libpg-query';
import { parseColumnType } from '../../../data/src/column-types.js';
import { MAX_COLUMNS, preview, suggest, type ColumnSpec, type Default } from '../../../data/src/index.js';
import { constantDuration, constantValue } from '../bind/constants.js';
import { named } from '../bind/scope.js';
import { Clauses } from '../parse/clauses.js';
import { namesOf, readType } from '../parse/literals.js';
import { conditionIn } from '../parse/parse.js';
import { BEFORE_CONDITION, SourceText } from '../parse/source-text.js';
import { SyntaxReader } from '../parse/syntax-reader.js';
import { TokenCursor, type Token } from '../parse/tokens.js';
import { Refusal, tooManyColumns, unsupported } from '../refusal.js';
import type { CreateSource, Name } from '../statement.js';
import { isNow, type Syntax } from '../syntax.js';
import type { Scalar } from '../types.js';
import type { Json } from '../values/json.js';
import { parseTable, textOf } from './fragments.js';

type Elements = Pick<CreateSource, 'columns' | 'key' | 'watermark' | 'defaults'>;

interface Declared {
  readonly name: string;
  readonly type: Scalar;
  /** The type, with a numeric's precision and scale. */
  readonly spec: string;
  /** `undefined` while it says neither NULL nor NOT NULL. */
  nullable?: boolean;
  initial?: Syntax;
}

const CONSTRAINTS: Readonly<Record<string, string>> = {
  CONSTR_UNIQUE: 'UNIQUE',
  CONSTR_CHECK: 'CHECK',
  CONSTR_FOREIGN: 'REFERENCES',
  CONSTR_EXCLUSION: 'EXCLUDE',
  CONSTR_IDENTITY: 'GENERATED ... AS IDENTITY',
  CONSTR_GENERATED: 'a generated column',
};
const CONSTRAINT_FIELDS = 'contype conname keys raw_expr is_enforced initially_valid';

/** Reads the brackets of CREATE SOURCE: those of CREATE TABLE, and a WATERMARK among them. */
export function readSourceElements(script: string, tokens: readonly Token[]): Elements {
  const separates = ({ word, depth }: Token): boolean => depth === 0 || (word === ',' && depth === 1);
  const [start, again] = tokens.flatMap(({ word }, n) =>
    word === 'watermark' && tokens[n + 1].word === 'for' && separates(tokens[n - 1]) ? n : [],
  );
  if (again) throw new Refusal('a source may have only one WATERMARK.', tokens[again].at);
  let text = textOf(script, tokens);
  let watermark: TokenCursor | undefined;
  if (start) {
    const end = tokens.findIndex((token, n) => n > start && separates(token));
    watermark = new TokenCursor(tokens.slice(start + 2, end), tokens[end].at);
    // Blanks take its place, and that of one comma, so that the parser's locations stay true.
    const from = tokens[start > 1 ? start - 1 : start].at - tokens[0].at;
    const to = (start === 1 && tokens[end].word === ',' ? tokens[end].end : tokens[end].at) - tokens[0].at;
    text = text.slice(0, from) + ' '.repeat(to - from) + text.slice(to);
  }
  const table = new Table(new SourceText(text, 'CREATE TABLE t ', tokens[0].at), new Clauses(tokens));
  return { ...table.elements(), ...(watermark && { watermark: readWatermark(script, watermark, table) }) };
}

function readWatermark(script: string, cursor: TokenCursor, table: Table): Elements['watermark'] {
  const name = cursor.identifier();
  const column = table.column(name);
  if (column.type !== 'timestamp') {
    throw new Refusal(`a WATERMARK needs a timestamp, and "${column.name}" is ${column.type}.`, name.at);
  }
  cursor.expect('as');
  const { at } = cursor;
  if (!cursor.next) throw cursor.unexpected(column.name);
  const source = new SourceText(textOf(script, cursor.rest()), BEFORE_CONDITION, at);
  const written = conditionIn(source);
  const value = written && new SyntaxReader(source).read(written, at);
  const subtracts = value?.kind === 'operator' && value.name === '-' && value.operands.length === 2;
  const [time, span] = subtracts ? value.operands : [value];
  if (time?.kind !== 'column' || time.qualifier !== undefined || table.column(time) !== column) {
    throw unsupported(
      'this WATERMARK',
      at,
      `Write AS ${column.name}, or AS ${column.name} - INTERVAL '5 seconds'.`,
    );
  }
  const delay = span ? constantDuration(span, "a watermark's delay") : 0;
  if (delay < 0) throw new Refusal("a watermark's delay cannot be negative.", at);
  return { column: column.name, delay };
}

function defaultOf({ name, type, spec, nullable }: Declared, syntax: Syntax): Default {
  const what = `the DEFAULT of "${name}"`;
  const random =
    syntax.kind === 'function' && syntax.name === 'gen_random_uuid' && syntax.operands.length === 0;
  if (isNow(syntax) || random) {
    if ((random ? ['uuid', 'text'] : ['timestamp', 'date']).includes(type)) return random ? 'uuid' : 'now';
    throw new Refusal(`${what} must be ${type}, not ${random ? 'uuid' : 'timestamp'}.`, syntax.at);
  }
  const computed = constantValue(syntax, type, `${what}, unless it is now() or gen_random_uuid(),`);
  const value = type === 'json' && computed !== null ? (computed as Json).value : computed;
  const fits = value === null ? nullable !== false : parseColumnType(spec)?.convert(value) !== undefined;
  if (!fits) throw new Refusal(`${what} does not fit the column.`, syntax.at);
  return { value };
}

/** The columns and constraints, which Postgres's parser reads. */
class Table {
  private readonly columns: Declared[] = [];
  private key: Name[] | undefined;

  constructor(
    private readonly source: SourceText,
    private readonly clauses: Clauses,
  ) {
    const elements = parseTable(source).tableElts ?? [];
    for (const node of elements) {
      if ('ColumnDef' in node) this.declare(node.ColumnDef);
      else if (!('Constraint' in node))
        throw unsupported('LIKE', clauses.after(source.start + 1, 'like'), 'List the columns.');
    }
    if (this.columns.length === 0) throw new Refusal('a source needs at least one column.', source.start);
    for (const node of elements) if ('Constraint' in node) this.constrain(node.Constraint);
  }

  column(name: Name): Declared {
    const [found, other] = named(this.columns, name);
    if (found && !other) return found;
    const hint = suggest(
      name.name,
      this.columns.map((column) => column.name),
    );
    throw new Refusal(`the source has no column ${preview(name.name)}. ${hint}`, name.at, 'UNKNOWN_COLUMN', {
      column: name.name,
    });
  }

  elements(): Elements {
    const key = new Set<string>();
    for (const name of this.key ?? []) {
      const column = this.column(name);
      if (key.has(column.name)) throw new Refusal(`the PRIMARY KEY names "${column.name}" twice.`, name.at);
      if (column.type === 'json') throw unsupported('json in a PRIMARY KEY', name.at);
      this.setNullable(column, false, name.at);
      key.add(column.name);
    }
    const specs = this.columns.map(({ name, spec, nullable = true }) => [name, nullable ? `${spec}?` : spec]);
    const defaults = new Map<string, Default>();
    for (const column of this.columns)
      if (column.initial) defaults.set(column.name, defaultOf(column, column.initial));
    return { columns: Object.fromEntries(specs) as Record<string, ColumnSpec>, key: [...key], defaults };
  }

  private declare(definition: ColumnDef): void {
    const { colname: name = '', typeName = {}, constraints = [], location = 0 } = definition;
    const at = this.source.fromByte(location);
    this.clauses.allow(definition, 'colname typeName is_local constraints', at);
    if (this.columns.length === MAX_COLUMNS) throw tooManyColumns('a source', at);
    if (this.columns.some((other) => other.name === name))
      throw new Refusal(`there are two columns "${name}".`, at);
    const typeAt = this.source.fromByte(typeName.location ?? location);
    const { name: written, scalar: type, modifiers } = readType(typeName, typeAt);
    this.clauses.allow(typeName, 'names typmods typemod', typeAt);
    if (type === 'interval')
      throw unsupported('an interval column', typeAt, 'Store its seconds as a number.');
    const sized = `${written}(${modifiers.join(',')})`;
    const spec = type === 'numeric' && modifiers.length > 0 ? sized : type;
    const ignorable =
      (written === 'varchar' || type === 'timestamp') && modifiers.length === 1 && modifiers[0] >= 0;
    if (modifiers.length > 0 && !ignorable && !parseColumnType(sized))
      throw unsupported(`the type ${sized}`, typeAt);
    const column = { name, type, spec };
    this.columns.push(column);
    for (const node of constraints) if ('Constraint' in node) this.constrain(node.Constraint, column);
  }

  private constrain(constraint: Constraint, column?: Declared): void {
    const { contype: type = 'CONSTR_NULL', keys, raw_expr: value, location = 0 } = constraint;
    const at = this.source.fromByte(location);
    if (!/^CONSTR_(NULL|NOTNULL|PRIMARY|DEFAULT)$/.test(type)) {
      const name = CONSTRAINTS[type] ?? type.replace('CONSTR_ATTR_', '').replace('_', ' ');
      throw unsupported(name, at, 'A source has PRIMARY KEY, NOT NULL and DEFAULT.');
    }
    this.clauses.allow(constraint, CONSTRAINT_FIELDS, at);
    const names = (column ? [column.name] : namesOf(keys)).map((name) => ({ name, quoted: false, at }));
    if (type === 'CONSTR_PRIMARY') {
      if (this.key) throw new Refusal('a source may have only one PRIMARY KEY.', at);
      this.key = names;
    } else if (value) this.setDefault(this.column(names[0]), value, at);
    else this.setNullable(this.column(names[0]), type === 'CONSTR_NULL', at);
  }

  private setDefault(column: Declared, value: Node, at: number): void {
    if (column.initial) throw new Refusal(`"${column.name}" has two DEFAULTs.`, at);
    column.initial = new SyntaxReader(this.source).read(value, at);
  }

  private setNullable(column: Declared, nullable: boolean, at: number): void {
    if (column.nullable === !nullable)
      throw new Refusal(`"${column.name}" cannot be both NULL and NOT NULL.`, at);
    column.nullable = nullable;
  }
}
