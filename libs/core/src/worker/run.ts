import { setImmediate as nextTurn } from 'node:timers/promises';
import type { MessagePort } from 'node:worker_threads';
import { RingsideError, type TopicRef } from '../../../data/src/index.js';
import { Scheduler } from '../../../delivery/src/index.js';
import { loadWorkerModule } from '../../../threads/src/index.js';
import { connectorWrites } from '../connectors/context.js';
import { Mailbox } from '../connectors/mailbox.js';
import { Gate } from '../write/gate.js';
import { SourceWriter } from '../write/source-writer.js';
import { Inputs } from './inputs.js';
import { Outlet } from './outlet.js';
import type { Failure, FromWorker, ToWorker, WorkerSetup } from './protocol.js';
import { Receipts } from './receipts.js';

const errorOf = ({ code, message }: Failure): Error => new RingsideError(code, message);

/** Runs a user's module on this thread, until it settles or one of its listeners throws. */
export async function runWorker(setup: WorkerSetup, port: MessagePort): Promise<void> {
  const post = (message: FromWorker): void => port.postMessage(message);
  const controller = new AbortController();
  const scheduler = new Scheduler();
  const inputs = new Inputs(setup, scheduler, post);
  const stop = (): void => {
    if (controller.signal.aborted) return;
    controller.abort();
    void inputs.close();
  };
  const receipts = new Receipts(() => post({ type: 'confirm' }));
  const outlet = new Outlet(setup, stop, setup.confirms ? receipts.stored : undefined);
  const writers = outlet.destinations.map((to) => new SourceWriter(new Gate(to, outlet), scheduler, true));

  let fail!: (error: unknown) => void;
  const failed = new Promise<never>((_, reject) => (fail = reject));
  const messages = new Mailbox<unknown>(setup.owner, fail);
  const offsets = new Mailbox<string>(setup.owner, fail);
  // This listener also keeps the thread alive while it waits on a doorbell.
  port.on('message', (message: ToWorker) => {
    if (message.type === 'stop') {
      stop();
      for (const writer of writers)
        if (message.held.includes(writer.name)) writer.giveUp(controller.signal.reason as Error);
    } else if (message.type === 'message') {
      Atomics.sub(setup.unread, 0, 1);
      messages.post(message.body);
    } else if (message.type === 'confirmed') receipts.answer(message.failure && errorOf(message.failure));
    else if (message.type === 'lost') for (const writer of writers) writer.giveUp(errorOf(message.failure));
    else if (message.type !== 'processed') inputs.answer(message);
    else if (offsets.listening) offsets.post(message.offset);
  });

  const run = await loadWorkerModule(setup.module);
  post({ type: 'started' });
  const context = {
    ...connectorWrites(setup.owner, writers),
    data: setup.data,
    resumeFrom: setup.resumeFrom,
    cluster: setup.cluster,
    unloaded: setup.unloaded,
    warn: (text: unknown) => post({ type: 'warn', text: String(text) }),
    anchor(offset: string): void {
      if (!setup.cluster) return post({ type: 'anchor', offset });
      // Through the ring, or it could be stored after the offset of a later commit.
      const sent = outlet.commit({ parts: [], note: { offset } });
      Promise.resolve(sent)
        .then(receipts.stored)
        .then(
          () => post({ type: 'anchored' }),
          () => undefined,
        );
    },
    signal: controller.signal,
    subscribe: (topic: TopicRef, options: unknown) => inputs.subscribe(topic, options),
    onProcessed: offsets.listen,
    onMessage(listener: (message: unknown) => unknown): void {
      // Until now the app has kept its messages.
      if (!messages.listening) post({ type: 'listening' });
      messages.listen(listener);
    },
  };
  await Promise.race([run(setup.asArray ? writers : writers[0], context), failed]);
  await Promise.all(writers.map(({ gate }) => gate.flushed()));
  await outlet.flushed();
  // Node reports the rejection of a write that nobody awaited only once the microtasks have run.
  await nextTurn();
  post({ type: 'returned' });
}
