import type { Columns, JsonColumn, SourceDefinition } from './definition.js';
import { flag, parseOptions } from './options.js';
import { Schema } from './schema.js';

/** Declares a source. With a `key` it is a table; without one it is an append-only stream. */
export function defineSource<
  const C extends Columns,
  const Key extends keyof C & string = never,
  const Name extends string = string,
>(
  name: Name,
  schema: { readonly columns: C; readonly key?: readonly Key[] },
): SourceDefinition<C, NoInfer<Key>, Name> {
  return new Schema(name, schema).definition as SourceDefinition<C, Key, Name>;
}

/** A JSON column whose values have type `T`. The type is not checked at run time. */
export function json<T>(options?: { readonly nullable?: false }): JsonColumn<T>;
export function json<T>(options: { readonly nullable: true }): JsonColumn<T, 'json?'>;
export function json(options?: { readonly nullable?: boolean }): string {
  return parseOptions('json()', options, { nullable: flag }, 'INVALID_DEFINITION').nullable
    ? 'json?'
    : 'json';
}
