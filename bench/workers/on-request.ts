import { once } from 'node:events';
import type { WorkerContext } from 'nestjs-ringside/worker';

/** Calls `send` with each count that the app asks for, until the app closes. */
export async function onRequest(
  { onMessage, signal }: WorkerContext,
  send: (count: number) => unknown,
): Promise<void> {
  onMessage((count) => send(count as number));
  await once(signal, 'abort');
}
