// Connectors that tests run on a worker and on the app's thread alike. `runs` is shared memory.
import { once } from 'node:events';
import { RingsideError } from 'nestjs-ringside/core';

const aborted = (signal) => signal.aborted || once(signal, 'abort');
const told = ({ onMessage }) => new Promise((resolve) => onMessage(resolve));

export const connectors = {
  /** Writes the number after its offset, and fails until it has written `last`. */
  async flaky({ sources: [source], transaction, resumeFrom, signal }, { last }) {
    const n = Number(resumeFrom ?? 0) + 1;
    await transaction((tx) => tx.push(source.name, { n }), String(n));
    if (n < last) throw new Error(`lost after ${n}`);
    await aborted(signal);
  },

  hopeless() {
    throw new RingsideError('INVALID_OPTION', 'no such table', { restart: 'no' });
  },

  async writes({ sources: [source], signal }, { rows, runs }) {
    const written = source.push(rows);
    Atomics.add(runs, 0, 1);
    await written;
    await aborted(signal);
  },

  /** Each run loads the next of `copies`, and all but the last then fail. */
  async copies(context, { copies, runs }) {
    const run = Atomics.add(runs, 0, 1);
    for (const name of context.unloaded) await context.load(name, copies[run]);
    if (run < copies.length - 1) throw new Error('the copy broke off');
    await told(context);
    await context.ready();
    await aborted(context.signal);
  },

  async replaces({ sources: [source], transaction }, { tables }) {
    for (const rows of tables) {
      await transaction((tx) => {
        tx.push(source.name, { id: 99, n: 99 });
        tx.clear(source.name);
        tx.push(source.name, rows);
      });
    }
  },

  async filters({ sources: [source], matcher, warn, definitions }, { rows }) {
    const matches = await matcher(source.name, { where: 'n > $1', params: [1] });
    await source.push(rows.filter(matches));
    warn(`filtered ${definitions[0].name}`);
  },

  /** Each call is a method of the source and its arguments. */
  async calls({ sources: [source] }, { calls }) {
    for (const [method, ...args] of calls)
      while ((await source[method](...args)) === false) await new Promise(setImmediate);
  },

  async tagged({ transaction }, { writes, metadata }) {
    await transaction((tx) => {
      for (const [source, rows] of writes) tx.push(source, rows);
      tx.setMetadata(metadata);
    }, 'offset');
  },

  /** Copies each change of `topic`, with its metadata. Workers only. */
  async relays({ sources: [source], subscribe }, { topic, runs }) {
    const channel = await subscribe(topic);
    Atomics.add(runs, 0, 1);
    for await (const { row, metadata } of channel) await source.push(row, metadata && { metadata });
  },
};

export default (_, context) => connectors[context.data.run](context, context.data);
