import { find } from './dom.js';

/** Worst first. */
const LABELS = {
  error: 'Failed',
  closed: 'Closed',
  reconnecting: 'Reconnecting',
  connecting: 'Connecting',
  live: 'Live',
};

export function drawConnection(states: readonly (keyof typeof LABELS)[]): void {
  const worst = Object.entries(LABELS).find(([name]) => states.some((state) => state === name));
  // Rewriting the same text would make a screen reader say it again.
  if (!worst || worst[0] === document.body.dataset.connection) return;
  [document.body.dataset.connection, find('#connection').textContent] = worst;
}
