import type { RowOf } from 'nestjs-ringside/core';
import { SPEEDS } from '../src/settings.js';
import type { replay } from '../src/sources.js';
import { find, html } from './dom.js';
import { formatDate, formatTime } from './format.js';

function labelOf(speed: number): string {
  if (speed === 0) return 'Pause';
  return speed < 3600 ? `${speed / 60} min/s` : `${speed / 3600} h/s`;
}

async function requestSpeed(speed: number): Promise<void> {
  const response = await fetch('replay/speed', {
    method: 'PUT',
    headers: { 'Content-Type': 'application/json' },
    body: JSON.stringify({ speed }),
  }).catch(() => undefined);
  find('#speed-failed').hidden = response?.ok === true;
}

const buttons = new Map(SPEEDS.map((speed) => [speed, html('button', '', labelOf(speed))]));
for (const [speed, button] of buttons) button.onclick = () => requestSpeed(speed);
find('#speeds').append(...buttons.values());

/** A click marks no button itself. The row does, so every open page agrees. */
export function drawReplay(row: RowOf<typeof replay> | undefined, connected: boolean): void {
  for (const [speed, button] of buttons) {
    button.ariaPressed = String(speed === row?.speed);
    button.disabled = !connected;
  }
  if (!row) return;
  find('#time').textContent = formatTime(row.clock);
  find('#date').textContent = formatDate(row.clock);
}
