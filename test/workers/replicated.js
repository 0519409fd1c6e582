import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';

const aborted = (signal) => signal.aborted || once(signal, 'abort');

/** Each runs as a worker's module, and on the app's thread too. `data.tally` is shared with the test. */
export const scripts = {
  async counts({ sources: [source], transaction, resumeFrom, signal }) {
    for (let n = Number(resumeFrom ?? 0); !signal.aborted; n++) {
      await transaction((tx) => tx.push(source.name, { n }), `${n + 1}`);
      await sleep(2);
    }
  },

  /** Takes no notice of its signal, and keeps why it could not go on. */
  async stubborn({ sources: [source], transaction, resumeFrom, warn }) {
    try {
      for (let n = Number(resumeFrom ?? 0); ; n++) {
        await transaction((tx) => tx.push(source.name, { n }), `${n + 1}`);
        await sleep(2);
      }
    } catch (error) {
      warn(`refused with ${error.code}`);
    }
  },

  /** For each message it writes in every way, and counts the writes that have resolved. */
  async confirms({ sources: [source], transaction, onMessage, signal, data: { tally } }) {
    onMessage(() => {
      const writes = [
        source.push({ n: 0 }),
        source.push([{ n: 1 }]),
        source.pushColumns({ n: Int32Array.of(2) }),
        transaction((tx) => tx.push(source.name, { n: 3 })),
      ];
      for (const write of writes) write.then(() => Atomics.add(tally, 0, 1));
      if (source.tryPush({ n: 4 })) setTimeout(() => Atomics.add(tally, 1, 1), 50);
    });
    await aborted(signal);
  },

  async floods({ sources: [source], data: { count } }) {
    for (let n = 0; n < count; n++) if (!source.tryPush({ n })) await source.push({ n });
  },

  async loads({ sources: [table, log], unloaded, load, ready, transaction, onProcessed, onMessage, signal }) {
    if (unloaded.includes(table.name)) await load(table.name, [{ n: 1 }, { n: 2 }]);
    await ready();
    onProcessed((offset) => log.push({ n: Number(offset) }));
    onMessage(({ n }) =>
      transaction(
        (tx) => {
          tx.clear(table.name);
          tx.push(table.name, [{ n: 2 }, { n }]);
          tx.push(log.name, { n });
        },
        `${n * 100}`,
      ),
    );
    await aborted(signal);
  },

  async anchors({ sources: [source], anchor, resumeFrom, signal, data: { tally } }) {
    if (resumeFrom === undefined) {
      await sleep(50);
      anchor(`${Atomics.add(tally, 0, 1) + 1}`);
    }
    await source.push({ n: 100 + Number(resumeFrom ?? 0) });
    await aborted(signal);
  },

  async doubles({ sources: [source], subscribe, data: { topic, tally } }) {
    const channel = await subscribe(topic);
    Atomics.add(tally, 0, 1);
    for await (const { row } of channel) await source.push({ n: row.n * 2 });
  },
};

export default (_, context) => scripts[context.data.run](context);
