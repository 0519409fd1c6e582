import type { Engine } from '../../core/src/index.js';

/** Removing a view stops it first, and its clients are then to hear that it has gone. Milliseconds. */
const REMOVAL_TIME = 1000;

type View = Engine['catalog']['views'][number];

/** Whether a topic's rows come from a view that has stopped or failed, and so are no longer kept current. */
export function isStoppedView({ catalog, lifecycle }: Engine, topic: string): boolean {
  let entry = catalog.get(topic);
  while (entry?.kind === 'sink') [entry] = entry.inputs;
  return lifecycle.state === 'running' && entry?.kind === 'view' && (entry as View).lifecycle.ended;
}

/** Calls back after any view has stopped or failed, by when it may be running again. */
export function afterViewStops({ events }: Engine, callback: () => void): void {
  let timer: NodeJS.Timeout | undefined;
  events.observe({
    next(event) {
      if (event.kind !== 'view' || event.type !== 'state') return;
      if (event.state === 'error') callback();
      if (event.state !== 'stopped') return;
      clearTimeout(timer);
      timer = setTimeout(callback, REMOVAL_TIME).unref();
    },
    complete: () => clearTimeout(timer),
  });
}
