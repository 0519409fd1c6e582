import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Topic } from '../../core/src/replicating.js';
import { RingsideError } from '../../data/src/index.js';

/** Node fires a longer timer at once. */
const MAX_TIMER = 2 ** 31 - 1;
const [FIRST_RETRY, LAST_RETRY] = [20, 250];

/** Wakes all who wait for something to change. Each then looks for itself. */
export class Pulse {
  private waiters = new Set<() => void>();

  readonly fire = (): void => {
    const { waiters } = this;
    if (waiters.size === 0) return;
    this.waiters = new Set();
    for (const wake of waiters) wake();
  };

  /** Resolves at the next `fire`, after `timeout`, or when the signal is aborted. */
  next(signal: AbortSignal, timeout = Infinity): Promise<void> {
    if (signal.aborted) return Promise.resolve();
    return new Promise((resolve) => {
      const wake = (): void => {
        this.waiters.delete(wake);
        clearTimeout(timer);
        signal.removeEventListener('abort', wake);
        resolve();
      };
      const timer = timeout < Infinity ? setTimeout(wake, Math.min(timeout, MAX_TIMER)) : undefined;
      signal.addEventListener('abort', wake);
      this.waiters.add(wake);
    });
  }

  /** Rejects if the signal is aborted first. */
  async until(holds: () => boolean, signal: AbortSignal): Promise<void> {
    while (!holds()) {
      signal.throwIfAborted();
      await this.next(signal);
    }
  }
}

/** Resolves early if the signal is aborted. */
export function pause(ms: number, signal: AbortSignal): Promise<void> {
  return sleep(Math.min(ms, MAX_TIMER), undefined, { signal }).catch(() => undefined);
}

/** A controller that is also aborted with `parent`, and whose signal takes any number of listeners. */
export function controllerUnder(parent?: AbortSignal): AbortController {
  const controller = new AbortController();
  const abort = (): void => controller.abort(parent?.reason);
  setMaxListeners(0, controller.signal);
  if (parent?.aborted) abort();
  parent?.addEventListener('abort', abort);
  controller.signal.addEventListener('abort', () => parent?.removeEventListener('abort', abort));
  return controller;
}

/** Makes a call to the store until it succeeds. Even a wrong password or setting may be put right while the app runs. */
export async function persist<T>(
  call: () => Promise<T>,
  signal: AbortSignal,
  onError: (error: Error) => void,
): Promise<T> {
  for (let delay = FIRST_RETRY; ; delay = Math.min(delay * 2, LAST_RETRY)) {
    signal.throwIfAborted();
    try {
      return await call();
    } catch (error) {
      if (!(error instanceof RingsideError) || !error.code.startsWith('CLUSTER_')) throw error;
      onError(error);
    }
    await pause(delay, signal);
  }
}

/** Resolves when a topic may have more room, or the signal is aborted. */
export async function movementOf({ feed }: Topic, signal: AbortSignal): Promise<void> {
  const pulse = new Pulse();
  const unwatch = feed.watch(() => {
    feed.scheduler.expectMicrotasks();
    pulse.fire();
  });
  await pulse.next(signal);
  unwatch();
}
