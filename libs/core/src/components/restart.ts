import {
  duration,
  integer,
  nested,
  objectOr,
  accepting,
  parseOptions,
  period,
  type Duration,
  type Rule,
} from '../../../data/src/index.js';

/** What follows a failure. With `false` it stays in `error` until it is started again. */
export type Restart =
  | false
  | {
      /** How many failures in a row are followed by a restart. Default: all. */
      readonly attempts?: number;
      /** The first wait, which doubles with each failure in a row. Default 1 s. */
      readonly backoff?: Duration;
      /** Default 30 s. */
      readonly maxBackoff?: Duration;
    };

export interface RestartPolicy {
  readonly attempts: number;
  readonly backoff: number;
  readonly maxBackoff: number;
}

const DEFAULT_RESTART: RestartPolicy = { attempts: Infinity, backoff: 1000, maxBackoff: 30_000 };

const given = objectOr(
  '{ attempts, backoff, maxBackoff }',
  nested({ attempts: integer(0), backoff: duration, maxBackoff: period }),
  accepting<false>('false', (value) => value === false),
);

export const restart: Rule<Partial<RestartPolicy>> = (value, refuse) =>
  given(value, refuse) || { attempts: 0 };

/** Each field is inherited, but giving any undoes an inherited `false`. */
export function overriding(
  inherited: Partial<RestartPolicy> | undefined,
  own: Partial<RestartPolicy> | undefined,
): Partial<RestartPolicy> {
  return { ...inherited, ...(own && inherited?.attempts === 0 && { attempts: Infinity }), ...own };
}

/** It is jittered, so that those who lost one server do not all come back at once. */
export function restartDelay({ backoff, maxBackoff }: RestartPolicy, failures: number): number {
  return (
    Math.min(backoff * 2 ** Math.min(failures - 1, 40), Math.max(backoff, maxBackoff)) *
    (1 - Math.random() / 5)
  );
}

export function policyOf(owner: string, inherited: Partial<RestartPolicy>, own: unknown): RestartPolicy {
  // A class may have a method of that name for its own purposes.
  const given = parseOptions(
    owner,
    { restart: typeof own === 'function' ? undefined : own },
    { restart },
  ).restart;
  return { ...DEFAULT_RESTART, ...overriding(inherited, given) };
}
