// npm run bench -- [name ...] [--json] [--publish] [--runs 5] [--case name]
import { execFileSync } from 'node:child_process';
import { cpus } from 'node:os';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { publish } from './publish.js';
import { describe, summarise, type SuiteResults } from './results.js';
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
  options: {
    json: { type: 'boolean' },
    publish: { type: 'boolean' },
    runs: { type: 'string', default: '5' },
    case: { type: 'string' },
  },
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

async function runSuite(name: string, runs: number): Promise<SuiteResults> {
  const suite = await load(name);
  const samples = new Map(Object.keys(suite.cases).map((each) => [each, [] as Sample[]]));
  // Interleaved, so that a slow spell of the machine falls on every side alike.
  for (let run = 0; run < runs; run++) for (const [each, list] of samples) list.push(runCase(name, each));
  return summarise(name, suite, samples);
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
  for (const name of positionals.length > 0 ? positionals : NAMES) {
    const suite = await runSuite(name, runs);
    suites.push(suite);
    if (!flags.json) console.log(describe(suite));
    if (flags.publish) publish({ ...machine, suites }, NAMES);
  }
  if (flags.json) console.log(JSON.stringify({ ...machine, suites }, undefined, 2));
}
