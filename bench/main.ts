// npm run bench -- [name ...] [--json] [--runs 5] [--case name]
import { execFileSync } from 'node:child_process';
import { cpus } from 'node:os';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import type { Sample, Suite } from './suite.js';

const NAMES = [
  'notify',
  'columns',
  'rows',
  'latency',
  'handler',
  'transport',
  'iterator',
  'fanout',
  'filters',
  'idle',
  'aggregate',
  'views',
  'sockets',
  'postgres',
  'cluster',
];

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: { json: { type: 'boolean' }, runs: { type: 'string', default: '5' }, case: { type: 'string' } },
});

async function load(name: string): Promise<Suite> {
  if (!NAMES.includes(name)) throw new Error(`No benchmark "${name}". There are ${NAMES.join(', ')}.`);
  return ((await import(`./suites/${name}.js`)) as { default: Suite }).default;
}

function runCase(suite: string, name: string): Sample {
  const args = ['--expose-gc', fileURLToPath(import.meta.url), suite, '--case', name];
  const output = execFileSync(process.execPath, args, {
    encoding: 'utf8',
    stdio: ['ignore', 'pipe', 2],
    timeout: 120_000,
  });
  return JSON.parse(output) as Sample;
}

function summarise(samples: readonly Sample[]): Record<string, { median: number; min: number; max: number }> {
  return Object.fromEntries(
    Object.keys(samples[0]).map((figure) => {
      const sorted = samples.map((sample) => sample[figure]).sort((a, b) => a - b);
      return [figure, { median: sorted[sorted.length >> 1], min: sorted[0], max: sorted[sorted.length - 1] }];
    }),
  );
}

const format = (value: number): string => value.toLocaleString('en', { maximumSignificantDigits: 3 });

async function runSuite(name: string, runs: number): Promise<object> {
  const { work, unit, cases, targets } = await load(name);
  const samples = new Map(Object.keys(cases).map((each) => [each, [] as Sample[]]));
  // Interleaved, so that a slow spell of the machine falls on every side alike.
  for (let run = 0; run < runs; run++) for (const [each, list] of samples) list.push(runCase(name, each));
  const results = Object.fromEntries([...samples].map(([each, list]) => [each, summarise(list)]));
  const verdicts = targets.map(({ label, measure, atLeast, atMost }) => {
    const measured = measure((each, figure = 'value') => results[each][figure].median);
    return {
      label,
      measured,
      atLeast,
      atMost,
      met: measured >= (atLeast ?? -Infinity) && measured <= (atMost ?? Infinity),
    };
  });
  if (!flags.json) {
    console.log(`\n${name}: ${work}`);
    for (const [each, { value, ...others }] of Object.entries(results)) {
      const figure = `${format(value.median)} ${unit} (${format(value.min)} to ${format(value.max)})`;
      const rest = Object.entries(others).map(([other, { median }]) => `${other} ${format(median)}`);
      console.log(`  ${each.padEnd(30)}${figure.padEnd(37)} ${rest.join(', ')}`);
    }
    for (const { label, measured, atLeast, atMost, met } of verdicts) {
      const target = atLeast === undefined ? `≤ ${atMost}` : `≥ ${atLeast}`;
      console.log(`  ${met ? 'met   ' : 'MISSED'} ${label} = ${format(measured)}, target ${target}`);
    }
  }
  return { name, work, unit, results, targets: verdicts };
}

if (flags.case !== undefined) {
  const { cases } = await load(positionals[0]);
  if (!(flags.case in cases))
    throw new Error(`No case "${flags.case}". There are ${Object.keys(cases).join(', ')}.`);
  console.log(JSON.stringify(await cases[flags.case]()));
} else {
  const runs = Number(flags.runs);
  if (!Number.isInteger(runs) || runs < 1) throw new Error('--runs takes a whole number from 1.');
  const machine = { node: process.version, cpu: cpus()[0].model, cores: cpus().length };
  if (!flags.json)
    console.log(`Node ${machine.node}, ${machine.cores} × ${machine.cpu}, median of ${runs} (spread)`);
  const suites = [];
  for (const name of positionals.length > 0 ? positionals : NAMES) suites.push(await runSuite(name, runs));
  if (flags.json) console.log(JSON.stringify({ ...machine, runs, suites }, undefined, 2));
}
