import type { TypeName } from './column-types.js';
import type { Duration } from './options.js';

type BaseType =
  | Exclude<TypeName, 'int53'>
  | `numeric(${number})`
  | `numeric(${number},${number})`
  | `numeric(${number}, ${number})`;

/** A column's type. With `?` it is nullable. */
export type ColumnSpec = BaseType | `${BaseType}?`;
export type Columns = Readonly<Record<string, ColumnSpec>>;

/** What `json<T>()` gives. At run time it is only the type's name. */
export type JsonColumn<T, Spec = 'json'> = Spec & { readonly '~json': T };

interface Values {
  boolean: [boolean, never];
  smallint: [number, never];
  int: [number, never];
  real: [number, never];
  double: [number, never];
  bigint: [bigint, number | string];
  numeric: [string, number | bigint];
  text: [string, never];
  uuid: [string, never];
  bytes: [Uint8Array, never];
  json: [unknown, never];
  timestamp: [number, Date | string];
  date: [number, Date | string];
}

/** The value in a row, and what else a write accepts. */
type ValuesOf<Spec> = Spec extends { readonly '~json': infer T }
  ? [T, never]
  : Spec extends `${infer Base}?`
    ? ValuesOf<Base>
    : Spec extends keyof Values
      ? Values[Spec]
      : Values['numeric'];

type Nullable<C> = { [Name in keyof C]: C[Name] extends `${string}?` ? Name : never }[keyof C];
type Flat<T> = { [Name in keyof T]: T[Name] } & {};

type Row<C> = Flat<{
  readonly [Name in keyof C]: ValuesOf<C[Name]>[0] | (Name extends Nullable<C> ? null : never);
}>;
type Input<C> = Flat<
  { -readonly [Name in Exclude<keyof C, Nullable<C>>]: ValuesOf<C[Name]>[number] } & {
    -readonly [Name in Nullable<C>]?: ValuesOf<C[Name]>[number] | null;
  }
>;

/** After each commit, the watermark is the greatest value of `column` so far, less `delay`. */
export interface WatermarkOptions<Column extends string = string> {
  readonly column: Column;
  /** How far out of order rows may come. Default 0. */
  readonly delay?: Duration;
  /** After so long without a row, windows close by the clock. Default: they wait for the next row. */
  readonly idleTimeout?: Duration;
}

/** A source's name and schema. It is plain, frozen data, so that any app or thread can share it. */
export interface SourceDefinition<
  C extends Columns = Columns,
  Key extends string = string,
  Name extends string = string,
> {
  readonly kind: 'source';
  readonly name: Name;
  readonly columns: C;
  /** Empty for an append-only source. */
  readonly key: readonly Key[];
  readonly watermark?: WatermarkOptions;
}

export interface ViewOptions<C extends Columns = Columns> {
  /** One SELECT. It may end in `EMIT ON UPDATE` or `EMIT ON WINDOW CLOSE`. */
  readonly sql: string;
  /** Types the rows. It is checked against the query at boot. */
  readonly columns?: C;
  /** Removes a window from the result once the watermark is this far past its end. */
  readonly retention?: Duration;
  /** `false` starts a view that is made while the app runs empty, rather than from its inputs' current rows. */
  readonly bootstrap?: boolean;
  /**
   * What happens when the view is `capacity` changes behind: its sources wait (the default), it skips changes, or it
   * stops. After either of the last two its status says that it is `incomplete`.
   */
  readonly backpressure?: 'block' | 'drop' | 'detach';
}

/** A view's name and query, as plain, frozen data. */
export interface ViewDefinition<
  C extends Columns = Columns,
  Name extends string = string,
> extends ViewOptions<C> {
  readonly kind: 'view';
  readonly name: Name;
}

export type TopicDefinition = SourceDefinition | ViewDefinition;
/** A definition or a name. */
export type TopicRef = TopicDefinition | string;
export type SourceRef = SourceDefinition | string;

type Untyped = Record<string, unknown>;

export type RowWith<C> = string extends keyof C ? Untyped : Row<C>;

/** A row as subscribers get it. */
export type RowOf<T> =
  T extends SourceDefinition<infer C> ? RowWith<C> : T extends ViewDefinition<infer C> ? RowWith<C> : Untyped;
/** A row as writes take it. */
export type InputOf<T> =
  T extends SourceDefinition<infer C> ? (string extends keyof C ? object : Input<C>) : object;
/** An object of the key columns, as `delete` takes it. */
export type KeyOf<T> =
  T extends SourceDefinition<infer C, infer Key>
    ? string extends keyof C
      ? object
      : [Key] extends [never]
        ? never
        : Flat<Pick<Input<C>, Key & keyof Input<C>>>
    : object;

type ArrayOf<Value> =
  | readonly Value[]
  | (number extends Value ? NumberArray : never)
  | (bigint extends Value ? BigInt64Array : never);
export type NumberArray = Int16Array | Int32Array | Float32Array | Float64Array;

/** An array for each column, as `pushColumns` takes them. */
export type ColumnsOf<T> = { readonly [Name in keyof InputOf<T>]: ArrayOf<InputOf<T>[Name]> };
