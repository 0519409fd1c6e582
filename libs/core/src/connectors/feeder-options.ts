import { restart, type Restart } from '../components/restart.js';
import {
  accepting,
  label,
  RingsideError,
  topicName,
  type Rule,
  type SourceRef,
} from '../../../data/src/index.js';

/** What every connector and bootstrap provider takes. */
export interface FeederOptions {
  /** A label for logs and status. Default: the names of its sources. */
  readonly name?: string;
  readonly restart?: Restart;
}

export const FEEDER_RULES = {
  name: label,
  restart: ((value, refuse) => (restart(value, refuse), value)) as Rule<Restart>,
};

export const positive = accepting<number>(
  'a number above 0',
  (value) => Number.isFinite(value) && (value as number) > 0,
);

/** A factory's call as its messages show it, as in `mockSource(orders, customers)`. */
export function callOf(factory: string, sources: SourceRef | readonly SourceRef[]): string {
  const names = [sources].flat().map((source) => topicName(source, `${factory}()`));
  if (names.length === 0) throw new RingsideError('INVALID_OPTION', `${factory}() needs a source.`);
  return `${factory}(${names.join(', ')})`;
}

/** As `callOf`, for a factory that takes one source. */
export function callOfOne(factory: string, source: SourceRef): string {
  return `${factory}(${topicName(source, `${factory}()`)})`;
}

/** It is final, since a restart would have the same options. */
export function badOption(owner: string, option: string, reason: string): RingsideError {
  return new RingsideError('INVALID_OPTION', `${owner}: option "${option}" ${reason}`, {
    option,
    restart: 'no',
  });
}
