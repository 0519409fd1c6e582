import { inspect } from 'node:util';
import type { Write } from './commits.js';
import { forPostgres, forRingside } from './dialect.js';
import type { Failure } from './run.js';
import type { Scenario, Step } from './scenario.js';
import { viewsOf } from './shrink.js';
import { ORIGIN, tableNamed } from './sources.js';
import { createStatement } from './subject.js';

const moment = (time: number) => `${(time - ORIGIN) / 1000}s`;

function describeWrite(write: Write, words: string[]): string {
  const { source } = write;
  if ('watermark' in write) return `${source} watermark ${moment(write.watermark)}`;
  const shown = [...words, 'ts', ...(tableNamed(source).key ?? [])];
  const describeRow = (row) =>
    Object.entries(row)
      .filter(([name]) => shown.includes(name))
      .map(([name, value]) => {
        const isTime = (name === 'ts' || name === 'at') && value !== null;
        return `${name}: ${isTime ? moment(Number(value)) : inspect(value, { breakLength: Infinity })}`;
      });
  const [verb, rows] = 'push' in write ? ['push', write.push] : ['delete', write.delete];
  return `${source} ${verb} ${rows.map((row) => `{ ${describeRow(row).join(', ')} }`).join(' ')}`;
}

function describeStep(step: Step, words: string[]): string {
  if (step.kind === 'create') return createStatement(step.view);
  if (step.kind === 'drop') return `drop ${step.name}`;
  if (step.kind === 'advance') return `advance the clock ${step.by} ms`;
  if (step.kind === 'relocate') return 'relocate';
  const writes = step.writes.map((write) => describeWrite(write, words));
  return `commit${step.settle ? '' : ', unsettled'}: ${writes.join('\n     and ')}`;
}

/** Rows show only the columns that some view names. */
export function report(scenario: Scenario, { view, message }: Failure): string {
  const views = viewsOf(scenario);
  const words = views.flatMap(({ sql }) => forRingside(sql).split(/\W+/));
  const failed = views.find(({ name }) => name === view);
  return [
    `RINGSIDE_SEED=${scenario.seed}, ${scenario.mode}${view ? `, ${view}` : ''}: ${message}`,
    `Times count from ${new Date(ORIGIN).toISOString()}, which is ${ORIGIN}.`,
    ...scenario.views.map((each) => `At boot: ${createStatement(each)}`),
    ...scenario.steps.map((step, n) => `${n + 1}. ${describeStep(step, words)}`),
    ...(failed && process.env.RINGSIDE_SEED ? [`For Postgres: ${forPostgres(failed.sql, 0)}`] : []),
  ].join('\n');
}
