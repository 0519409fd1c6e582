import type { Engine } from '../../core/src/index.js';

/** Removing a view stops it first, and its clients are then to hear that it has gone. Milliseconds. */
const REMOVAL_TIME = 1000;

type View = Engine['catalog']['views'][number];

/** The name of the view that a topic's rows come from, if it has stopped or failed and no longer keeps them current. */
export function stoppedViewOf({ catalog, lifecycle }: Engine, topic: string): string | undefined {
  let entry = catalog.get(topic);
  while (entry?.kind === 'sink') [entry] = entry.inputs;
  if (lifecycle.state !== 'running' || entry?.kind !== 'view') return undefined;
  return (entry as View).lifecycle.ended ? entry.name : undefined;
}

/** Calls back with each view that has failed, or has stayed stopped. By then it may be running again. */
export function afterViewStops({ events }: Engine, callback: (view: string) => void): void {
  const timers = new Map<string, NodeJS.Timeout>();
  const forget = (view: string): void => {
    clearTimeout(timers.get(view));
    timers.delete(view);
  };
  const report = (view: string): void => {
    forget(view);
    callback(view);
  };
  events.observe({
    next(event) {
      const { kind, name } = event;
      if (kind !== 'view' || event.type === 'bootstrap') return;
      forget(name);
      if (event.type !== 'state') return;
      if (event.state === 'error') report(name);
      if (event.state === 'stopped') timers.set(name, setTimeout(report, REMOVAL_TIME, name).unref());
    },
    complete: () => timers.forEach((timer) => clearTimeout(timer)),
  });
}
