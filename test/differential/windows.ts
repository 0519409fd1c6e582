import { either, markOf, seconds } from './dialect.js';
import { Expressions, type Term } from './expressions.js';
import { clause, grouped, groupKeys } from './grouping.js';
import type { Random } from './random.js';
import { selectList, type From, type Query } from './relations.js';

export interface Window {
  /** As it stands in GROUP BY. */
  call(time: string): string;
  /** For Postgres, the condition under which a change is late. */
  isLate(time: string, mark: string): string;
  /** For Postgres, the `rows` of `alias`, each once for each of its windows, with `window_start` and `window_end`. */
  assign(rows: string, alias: string, time: string, keys: string[]): string;
}

function hop(slide: number, size: number): Window {
  const floor = (time: string) => `date_bin(${seconds(slide)}, ${time}, timestamp 'epoch')`;
  const firstStart = (time: string) => `${floor(`${time} - ${seconds(size)}`)} + ${seconds(slide)}`;
  return {
    call: (time) =>
      slide === size
        ? `TUMBLE(${time}, ${seconds(size)})`
        : `HOP(${time}, ${seconds(slide)}, ${seconds(size)})`,
    isLate: (time, mark) => `${firstStart(time)} + ${seconds(size)} <= ${mark}`,
    assign: (rows, alias, time) =>
      `SELECT ${alias}.*, window_start, window_start + ${seconds(size)} AS window_end FROM (${rows}) ${alias}, ` +
      `generate_series(${firstStart(time)}, ${time}, ${seconds(slide)}) window_start`,
  };
}

function session(gap: number): Window {
  return {
    call: (time) => `SESSION(${time}, ${seconds(gap)})`,
    isLate: (time, mark) => `${time} < ${mark}`,
    assign(rows, alias, time, keys) {
      const inOrder = `OVER (${clause('PARTITION BY', keys, ', ')} ORDER BY ${time})`;
      const island = `OVER (PARTITION BY ${[...keys, '_island'].join(', ')})`;
      return [
        `(${time} >= lag(${time}) ${inOrder} + ${seconds(gap)}) AS _opens`,
        `count(*) FILTER (WHERE _opens) ${inOrder} AS _island`,
        `min(${time}) ${island} AS window_start, max(${time}) ${island} + ${seconds(gap)} AS window_end`,
      ].reduce((inner, added) => `SELECT *, ${added} FROM (${inner}) ${alias}`, rows);
    },
  };
}

export function anyWindow(random: Random): Window {
  const step = random.pick([1, 2, 2, 3, 5]);
  return random.weighted(
    [1, () => hop(step, step)],
    [1, () => hop(step, step * random.between(2, 3) + random.pick([0, 0, 1]))],
    [1, () => session(step)],
  );
}

export interface Windowing {
  window: Window;
  /** A single relation, called `alias`. */
  from: From;
  alias: string;
  time: string;
  /** EMIT ON WINDOW CLOSE, by the watermark of this source. */
  closedBy?: string;
  /** Windows leave the result this many seconds after they close. */
  retention?: { source: string; seconds: number };
}

export function windowed(
  random: Random,
  { window, from, alias, time, closedBy, retention }: Windowing,
): Query {
  const keys = groupKeys(random, from, 0, 2);
  const edges = ['window_start', 'window_end'].map((sql): Term => ({ sql, type: 'timestamp' }));
  const { terms, having } = grouped(random, from, [...edges, ...keys], time);
  const where = random.chance(30) ? [new Expressions(random, from.scope).condition()] : [];
  const names = keys.map(({ sql }) => sql);
  const rows = `SELECT * FROM ${from.sql}${clause('WHERE', [`${time} IS NOT NULL`, ...where])}`;
  const shown = [...having];
  if (closedBy) shown.push(`window_end <= ${markOf(closedBy)}`);
  if (retention) shown.push(`window_end + ${seconds(retention.seconds)} > ${markOf(retention.source)}`);
  const ours =
    `${from.sql}${clause('WHERE', where)} GROUP BY ${random.shuffled([window.call(time), ...names]).join(', ')}` +
    clause('HAVING', having);
  const theirs =
    `(${window.assign(rows, alias, time, names)}) ${alias} ` +
    `GROUP BY ${['window_start', 'window_end', ...names].join(', ')}${clause('HAVING', shown)}`;
  return {
    sql: `SELECT ${selectList(terms)} FROM ${either(ours, theirs)}${closedBy ? either(' EMIT ON WINDOW CLOSE', '') : ''}`,
    types: terms.map(({ type }) => type),
    size: from.size,
    mayAppendOnly: closedBy !== undefined,
  };
}
