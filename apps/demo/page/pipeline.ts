import type { RowOf } from 'nestjs-ringside/core';
import type { pipeline } from '../src/sources.js';
import { find } from './dom.js';

function show(selector: string, value: number | null | undefined, digits = 0): void {
  const options = { minimumFractionDigits: digits, maximumFractionDigits: digits };
  find(selector).textContent = value?.toLocaleString('en-US', options) ?? '–';
}

export function drawPipeline(row: RowOf<typeof pipeline> | undefined): void {
  show('#flight-rate', row?.flights_per_second);
  show('#change-rate', row?.changes_per_second);
  show('#median', row?.median_ms, 1);
  show('#p95', row?.p95_ms, 1);
  show('#subscriptions', row?.subscriptions);
  show('#state', row && row.state_bytes / 1024);
}
