import { performance } from 'node:perf_hooks';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { OffsetForm } from '../../../core/src/connectors/offset-form.js';
import type { Connector, ConnectorContext } from '../../../core/src/public.js';
import {
  accepting,
  integer,
  parseOptions,
  record,
  suggest,
  toTimestamp,
  type Rule,
  type Schema,
  type SourceRef,
} from '../../../data/src/index.js';
import { damagedOffset } from '../damaged-offset.js';
import {
  badOption,
  callOf,
  FEEDER_RULES,
  type FeederOptions,
} from '../../../core/src/connectors/feeder-options.js';
import { schemaOf } from '../source-schema.js';
import { MockChanges, type ChangeSettings } from './changes.js';
import type { Range } from './values.js';

export interface MockSourceOptions extends FeederOptions {
  /** Changes a second, to each source. Default 10. */
  readonly rate?: number;
  /** The same seed gives the same changes. Default 1. */
  readonly seed?: number | string;
  /** It stops after so many changes to each source. Default: never. */
  readonly count?: number;
  /** The most rows in a keyed source. Default 100. */
  readonly keys?: number;
  /** The share of changes to an existing row that delete it. Default 0.1. */
  readonly deletes?: number;
  /** The time of the first change, after which each is 1 / `rate` seconds later. Default: times follow the clock. */
  readonly startTime?: number | string | Date;
  /** For a column's name, the values to choose from, or a range of numbers. */
  readonly values?: Readonly<
    Record<string, readonly unknown[] | { readonly min: number; readonly max: number }>
  >;
}

/** Milliseconds of changes that are made up for after a stall. */
const MAX_CATCH_UP = 1000;
const MAX_COMMIT = 512;
const SKIPS_A_TURN = 65_536;
/** A count of changes, and the time of the first. */
const OFFSET = new OffsetForm('mock', 1);

function between(least: number, most: number, test: (value: unknown) => boolean): Rule<number> {
  const expected = `a ${test === Number.isInteger ? 'whole ' : ''}number from ${least} to ${most}`;
  return accepting(
    expected,
    (value) => test(value) && (value as number) >= least && (value as number) <= most,
  );
}

const values: Rule<ChangeSettings['values']> = (value, refuse) => {
  for (const [column, given] of Object.entries(record(value, refuse))) {
    const { min, max, ...rest } = (given ?? {}) as Range;
    const isRange =
      Number.isFinite(min) && Number.isFinite(max) && min <= max && Object.keys(rest).length === 0;
    if (Array.isArray(given) ? given.length === 0 : !isRange)
      refuse(`must give column "${column}" a list of values, or { min, max } with min ≤ max.`);
  }
  return value as ChangeSettings['values'];
};

const RULES = {
  ...FEEDER_RULES,
  rate: between(0.001, 1_000_000, Number.isFinite),
  seed: accepting<number | string>(
    'a number or text',
    (value) => Number.isFinite(value) || typeof value === 'string',
  ),
  count: integer(0),
  keys: between(1, 10_000_000, Number.isInteger),
  deletes: between(0, 1, Number.isFinite),
  startTime: accepting('a time', (value) => toTimestamp(value) !== undefined),
  values,
};

interface Settings extends Omit<ChangeSettings, 'nominalTime'> {
  readonly rate: number;
  readonly count: number;
  readonly startTime: number | undefined;
}

function checkValueColumns({ owner, values }: Settings, schemas: readonly Schema[]): void {
  const free = schemas.flatMap(({ columns, key, spec }) =>
    columns
      .filter((each) => !key.includes(each) && each.name !== spec.watermark?.column)
      .map(({ name }) => name),
  );
  const stranger = Object.keys(values).find((name) => !free.includes(name));
  if (stranger === undefined) return;
  const reason = schemas.some((schema) => schema.column(stranger))
    ? 'which is in a key or is a watermark, so its values cannot be chosen.'
    : `which is no column. ${suggest(stranger, free)}`;
  throw badOption(owner, 'values', `names "${stranger}", ${reason}`);
}

async function feed(settings: Settings, context: ConnectorContext): Promise<void> {
  const { rate, count, startTime } = settings;
  const { signal } = context;
  const resumeFrom = OFFSET.read(settings.owner, context.resumeFrom);
  const [written, origin] = resumeFrom?.split(' ').map(Number) ?? [0, startTime ?? Date.now()];
  if (!Number.isSafeInteger(written) || !Number.isFinite(origin))
    throw damagedOffset(settings.owner, String(resumeFrom));
  const interval = 1000 / rate;
  const nominalTime = (change: number): number => origin + change * interval;
  const schemas = context.definitions.map(schemaOf);
  checkValueColumns(settings, schemas);
  const series = schemas.map((schema) => new MockChanges(schema, { ...settings, nominalTime }));
  for (let left = written; left > 0; left -= SKIPS_A_TURN) {
    for (const changes of series) changes.skip(Math.min(left, SKIPS_A_TURN));
    await nextTurn(undefined, { signal });
  }

  let due = performance.now();
  let clock = 0;
  for (let done = written; done < count && !signal.aborted;) {
    const now = performance.now();
    if (due > now) {
      await sleep(Math.ceil(due - now), undefined, { signal });
      continue;
    }
    due = Math.max(due, now - MAX_CATCH_UP);
    const size = Math.min(Math.floor((now - due) / interval) + 1, MAX_COMMIT, count - done);
    // The system's clock can be set back, and a watermark column must not follow it.
    clock = Math.max(clock, Date.now());
    await context.transaction(
      (transaction) => {
        for (const changes of series) {
          const { name } = changes.schema;
          const rows: object[] = [];
          for (let n = 0; n < size; n++) {
            const { isDelete, row } = changes.make(startTime === undefined ? clock : nominalTime(done + n));
            if (isDelete) {
              transaction.push(name, rows.splice(0));
              transaction.delete(name, row);
            } else rows.push(row);
          }
          transaction.push(name, rows);
        }
      },
      OFFSET.write(`${done + size} ${origin}`),
    );
    done += size;
    due += size * interval;
  }
}

/** Feeds sources with made-up rows that suit their columns, at a steady rate. */
export function mockSource(
  sources: SourceRef | readonly SourceRef[],
  options?: MockSourceOptions,
): Connector {
  const owner = callOf('mockSource', sources);
  const { name, restart, startTime, ...given } = parseOptions(owner, options, RULES);
  const defaults = { rate: 10, seed: 1, count: Infinity, keys: 100, deletes: 0.1, values: {} };
  const settings = { ...defaults, ...given, owner, startTime: toTimestamp(startTime) };
  return { name, restart, sources: [sources].flat(), run: (context) => feed(settings, context) };
}
