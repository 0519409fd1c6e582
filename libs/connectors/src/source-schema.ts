import { Schema, sourceSpec, type SourceDefinition } from '../../data/src/index.js';

/** A definition's columns, with their types parsed. */
export function schemaOf({ name, columns, key, watermark }: SourceDefinition): Schema {
  return new Schema(sourceSpec(name, { columns, key, watermark }));
}
