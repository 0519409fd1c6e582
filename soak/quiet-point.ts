import { Checksum } from './checks/checksum.js';
import { LASTING_VIEWS } from './queries.js';
import type { Rig } from './rig.js';
import { untilNone } from './waiting.js';

/** With the writers at rest, holds every topic and every copy of one to the model. */
export async function compareAll(rig: Rig): Promise<void> {
  const { ringside, model, writers, ledger, sequenceOf, audience, passingViews, handlers } = rig;
  const sources = model.after(writers.steps, new Map(), sequenceOf);
  await untilNone(() =>
    Object.entries(sources).map(([name, { sequence }]) => {
      return sequenceOf(name) !== sequence && `${name} has had ${sequenceOf(name)} changes, not ${sequence}`;
    }),
  );
  await ringside.settled();

  const expected = model.after(
    writers.steps,
    new Map([...LASTING_VIEWS, ...passingViews.queries]),
    sequenceOf,
  );
  for (const [name, { whole }] of Object.entries(expected)) {
    if (!whole) continue;
    const { rows } = await rig.subs.snapshot(name);
    ledger.note(`The snapshot of ${name}`, Checksum.of(rows).differenceFrom(whole));
    ledger.count('replicas compared');
  }
  // Handlers are among what `settled` waits for, so they get no more time.
  for (const difference of handlers.differences(expected)) ledger.note('After settled()', difference);
  if (ledger.problems.length > 0) return;

  const differences = () => [...audience.differences(expected), ...passingViews.differences(expected)];
  await Promise.all([untilNone(differences), rig.clients.ask({ type: 'compare', expected })]);
  ledger.count('replicas compared', differences().length);

  await untilNone(() => rig.log.outstanding);
  const status = ringside.status();
  if (!status.healthy) ledger.note('The app is unhealthy', JSON.stringify(status));
  const { unresolved } = ringside.metrics().dispatcher;
  if (unresolved > 0) ledger.note('The dispatcher', `could not resolve ${unresolved} refs`);
}
