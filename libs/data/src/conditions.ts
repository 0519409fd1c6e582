/** A row's value, or another way to write it. */
type Operand<Value> = unknown extends Value
  ? NonNullable<unknown>
  : Value extends number
    ? number | Date | string
    : Value extends bigint | string
      ? bigint | number | string
      : NonNullable<Value>;

interface Comparison<Value> {
  readonly eq?: Value | null;
  readonly ne?: Value | null;
  readonly gt?: Value;
  readonly gte?: Value;
  readonly lt?: Value;
  readonly lte?: Value;
  readonly in?: readonly Value[];
  readonly notIn?: readonly Value[];
  readonly like?: string;
  readonly ilike?: string;
}

/** The object form of a filter: conditions on columns, which must all hold. */
export type Conditions<Row> = {
  readonly [Name in keyof Row]?: Operand<Row[Name]> | null | Comparison<Operand<Row[Name]>>;
};
