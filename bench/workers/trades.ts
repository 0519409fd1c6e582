import type { Source } from 'nestjs-ringside/core';
import type { WorkerContext } from 'nestjs-ringside/worker';
import { trade, type trades } from '../trades.js';
import { onRequest } from './on-request.js';

export default function (
  source: Source<typeof trades>,
  context: WorkerContext<'tryPush' | 'push'>,
): Promise<void> {
  async function tryEach(count: number): Promise<void> {
    for (let n = 0; n < count; n++) if (!source.tryPush(trade(n))) await source.push(trade(n));
  }
  async function awaitEach(count: number): Promise<void> {
    for (let n = 0; n < count; n++) await source.push(trade(n));
  }
  return onRequest(context, context.data === 'push' ? awaitEach : tryEach);
}
