import type { Write } from './commits.js';
import type { Failure } from './run.js';
import type { Scenario, Step, View } from './scenario.js';

/** Each attempt starts an app. */
const MAX_MILLISECONDS = 20_000;

export const viewsOf = ({ views, steps }: Scenario): View[] => [
  ...views,
  ...steps.flatMap((step) => (step.kind === 'create' ? [step.view] : [])),
];

/** Only one view, what it reads, and the writes to that. */
function narrowed(scenario: Scenario, name: string): Scenario {
  const needed = [name];
  for (const view of viewsOf(scenario).reverse()) if (needed.includes(view.name)) needed.push(...view.reads);
  const steps = scenario.steps.flatMap((step): Step[] => {
    if (step.kind === 'drop' || (step.kind === 'create' && !needed.includes(step.view.name))) return [];
    if (step.kind !== 'commit') return [step];
    const writes = step.writes.filter(({ source }) => needed.includes(source));
    return writes.length > 0 ? [{ ...step, writes }] : [];
  });
  return { ...scenario, views: scenario.views.filter((view) => needed.includes(view.name)), steps };
}

/** The list without each half, quarter and so on, down to each item. */
function* shorter<T>(items: T[]): Generator<T[]> {
  for (let size = items.length >> 1; size > 0; size >>= 1) {
    for (let at = 0; at < items.length; at += size) yield items.toSpliced(at, size);
  }
}

function* smallerWrites(write: Write): Generator<Write> {
  for (const kind of ['push', 'delete']) {
    for (const rows of shorter(write[kind] ?? [])) yield { ...write, [kind]: rows };
  }
}

function* smallerSteps(steps: Step[]): Generator<Step[]> {
  const fixed = (step: Step) => step.kind === 'create' || step.kind === 'drop';
  for (const kept of shorter(steps.filter((step) => !fixed(step))))
    yield steps.filter((step) => fixed(step) || kept.includes(step));
  for (const [at, step] of steps.entries()) {
    if (step.kind !== 'commit') continue;
    for (const writes of shorter(step.writes)) yield steps.with(at, { ...step, writes });
    for (const [n, write] of step.writes.entries()) {
      for (const less of smallerWrites(write))
        yield steps.with(at, { ...step, writes: step.writes.with(n, less) });
    }
  }
}

/** Cuts a failing scenario down for as long as the same view still fails. */
export async function shrink(
  scenario: Scenario,
  failure: Failure,
  attempt: (scenario: Scenario) => Promise<Failure | undefined>,
): Promise<[Scenario, Failure]> {
  const deadline = Date.now() + MAX_MILLISECONDS;
  const keep = (failing: Scenario, found: Failure) => {
    scenario = { ...failing, steps: failing.steps.slice(0, found.steps) };
    failure = found;
  };
  const stillFails = async (candidate: Scenario) => {
    const found = await attempt(candidate);
    if (!found || found.view !== failure.view) return false;
    keep(candidate, found);
    return true;
  };
  keep(scenario, failure);
  if (failure.view) await stillFails(narrowed(scenario, failure.view));
  for (let shrunk = true; shrunk;) {
    shrunk = false;
    for (const steps of smallerSteps(scenario.steps)) {
      if (Date.now() > deadline || (shrunk = await stillFails({ ...scenario, steps }))) break;
    }
  }
  return [scenario, failure];
}
