import { Inject } from '@nestjs/common';
import { topicName, type TopicRef } from '../../core/src/index.js';

export const ENGINE = Symbol.for('ringside.engine');
/** Provided by the testing module alone. */
export const HARNESS = Symbol.for('ringside.harness');

/** The injection token of a source, for `inject` lists and `overrideProvider`. */
export function getSourceToken(source: TopicRef): string {
  return `RingsideSource(${topicName(source, '@InjectSource()')})`;
}

/** Injects the `Source` that `forRoot`, or a `forFeature` that this module imports, lists in `sources`. */
export function InjectSource(source: TopicRef): PropertyDecorator & ParameterDecorator {
  return Inject(getSourceToken(source));
}
