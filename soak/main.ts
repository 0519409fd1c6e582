// npm run soak -- [--for 20m] [--scale 10] [--seed 1] [--json]
import { parseFlags, type Flags } from './flags.js';
import { report } from './report.js';
import { soak } from './run.js';

/** In milliseconds. */
const PROGRESS_EVERY = 10_000;
const EXIT_WITHIN = 10_000;

function readFlags(): Flags {
  try {
    return parseFlags(process.argv.slice(2));
  } catch (error) {
    console.error((error as Error).message);
    process.exit(2);
  }
}

/** Resolves once nothing keeps the process alive, or else with what does. */
function lingering(): Promise<string[] | undefined> {
  return new Promise((resolve) => {
    process.once('beforeExit', () => resolve(undefined));
    setTimeout(() => resolve(process.getActiveResourcesInfo()), EXIT_WITHIN).unref();
  });
}

const { plan, duration, json } = readFlags();
console.error(`Soaking for ${duration / 1000} s with --seed ${plan.seed} --scale ${plan.scale}`);
let lastProgress = Date.now();
const outcome = await soak(plan, duration, (line) => {
  if (Date.now() - lastProgress < PROGRESS_EVERY) return;
  lastProgress = Date.now();
  console.error(line);
});

const held = await lingering();
if (held) outcome.problems.push(`The process did not exit by itself. It still has: ${held.join(', ')}`);
const passed = outcome.problems.length === 0;
const text = json
  ? JSON.stringify({ passed, node: process.version, ...outcome }, undefined, 2)
  : report(outcome);
process.stdout.write(`${text}\n`, () => process.exit(passed ? 0 : 1));
