import { Inject } from '@nestjs/common';
import { topicName, type SourceRef } from '../../core/src/index.js';

export const ENGINE = Symbol.for('ringside.engine');
/** Provided by the testing module alone. */
export const HARNESS = Symbol.for('ringside.harness');

/** The injection token of a source, for `inject` lists and `overrideProvider`. */
export function getSourceToken(source: SourceRef): string {
  return `RingsideSource(${topicName(source, '@InjectSource()')})`;
}

/** Injects the `Source` that `forRoot`, or a `forFeature` that this module imports, lists in `sources` or creates in `sql`. */
export function InjectSource(source: SourceRef): PropertyDecorator & ParameterDecorator {
  return Inject(getSourceToken(source));
}
