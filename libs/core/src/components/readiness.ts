import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { RingsideError } from '../../../data/src/index.js';
import type { Lifecycle } from '../component.js';
import { ReactionEntry } from '../reactions/reaction-entry.js';
import { SourceEntry } from '../source-entry.js';
import { isAwaitedByStartHook } from '../start-hooks.js';
import type { ViewEntry } from '../views/view-entry.js';
import type { ComponentKind } from './events.js';
import { findComponent, type Component } from './lookup.js';
import type { ControlServices } from './services.js';

/** In milliseconds. A hook may keep the promise, and await it only later. */
const LOOK_EVERY = 100;
const WARN_AFTER = 10_000;

function stateOf(component: Component): Pick<Lifecycle, 'state' | 'error'> {
  if (component instanceof ReactionEntry) return component.supervisor;
  return component instanceof SourceEntry ? component.status : (component as ViewEntry).lifecycle;
}

/**
 * Resolves once it is past its start and its bootstrap. Rejects if it fails first or is stopped, and if a start hook
 * awaits it in vain.
 */
export async function whenReady(
  kind: ComponentKind,
  reference: unknown,
  services: ControlServices,
): Promise<void> {
  const { app, logger } = services;
  const component = findComponent('ready()', kind, reference, services);
  const ready = pastStart(component, services);
  const waitsForApp = (): boolean =>
    kind !== 'view' && app.state === 'starting' && stateOf(component).state === 'starting';
  const reason = `ready(): ${kind} "${component.name}" starts only after every module has`;
  for (let waited = 0; waitsForApp(); waited += LOOK_EVERY) {
    // The stack shows those who await a function only through a plain chain of `await`, so this loop stays in here.
    await Promise.race([ready, waited === 0 ? nextTurn() : sleep(LOOK_EVERY, undefined, { ref: false })]);
    if (!waitsForApp()) break;
    if (isAwaitedByStartHook()) {
      const advice = 'Await it after app.init() or app.listen(), or use .then() in the hook.';
      throw new RingsideError(
        'STOPPED',
        `${reason}, so a start hook that awaits it would never end. ${advice}`,
        { [kind]: component.name },
      );
    }
    if (waited === WARN_AFTER)
      logger.warn(
        `${reason}, and has waited ${WARN_AFTER / 1000} s for that. If the boot awaits it, neither will end.`,
      );
  }
  await ready;
}

function pastStart(component: Component, { app, events }: ControlServices): Promise<void> {
  const { kind } = component;
  return new Promise((resolve, reject) => {
    const check = (): void => {
      const { state, error } = stateOf(component);
      if (state === 'starting') return;
      unobserve();
      const hasFinished =
        state === 'stopped' &&
        app.state === 'running' &&
        component instanceof SourceEntry &&
        !component.stopped &&
        !component.topic.held;
      if (state === 'running' || hasFinished) resolve();
      else
        reject(
          error ?? new RingsideError('STOPPED', `ready(): ${kind} "${component.name}" has been stopped.`),
        );
    };
    let unobserve = (): void => undefined;
    unobserve = events.observe({
      next: ({ name }) => name === component.name && check(),
      complete: check,
    });
    check();
  });
}
