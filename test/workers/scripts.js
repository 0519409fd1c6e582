import assert from 'node:assert';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { isIntact, rowOf } from './rows.js';

const rows = (first, count) => Array.from({ length: count }, (_, n) => rowOf(first + n));
const aborted = (signal) => signal.aborted || once(signal, 'abort');

const scripts = {
  /** Each step is a way of writing and a number of rows. */
  async plan(source, { data: { steps, first = 0, laps = 1 }, transaction }) {
    let n = first;
    for (let lap = 0; lap < laps; lap++) {
      for (const [how, count] of steps) {
        const some = rows(n, count);
        n += count;
        if (how === 'try') for (const row of some) while (!source.tryPush(row));
        if (how === 'each') for (const row of some) await source.push(row);
        if (how === 'unawaited') await Promise.all(some.map((row) => source.push(row)));
        if (how === 'array') await source.push(some);
        if (how === 'transaction')
          await transaction((tx) => some.forEach((row) => tx.push(source.name, row)), `${n}`);
        if (how === 'columns') {
          const names = Object.keys(rowOf(0));
          await source.pushColumns(
            Object.fromEntries(names.map((name) => [name, some.map((row) => row[name])])),
          );
        }
      }
    }
  },

  /** Each call is a method of the source and its argument. */
  async calls(source, { data }) {
    for (const [method, argument] of data.calls) await source[method](argument);
  },

  async count(source, { data, signal }) {
    for (let n = 0; n < data.count && !signal.aborted; n++) await source.push({ n });
  },

  /** Never lets its event loop turn. */
  spin(source, { data, signal }) {
    for (let n = 0; !signal.aborted;) if (source.tryPush({ n })) data.written[0] = ++n;
  },

  async columns(source, { data }) {
    const n = new Int32Array(data.size);
    for (let first = 0; first < data.count; first += data.size) {
      await source.pushColumns({ n: n.map((_, at) => first + at) });
    }
  },

  async arrow(source) {
    const { tableFromArrays } = await import('apache-arrow');
    await source.pushArrow(tableFromArrays({ n: Int32Array.of(1, 2, 3) }));
  },

  async twoSources([full, other], { data }) {
    const blocked = (async () => {
      for (let n = 0; n < data.count; n++) await full.push({ n });
    })();
    for (let n = 0; n < data.count; n++) await other.push({ n });
    await blocked;
  },

  async transfers([debits, credits], { data, transaction }) {
    for (let n = 0; n < data.count; n++) {
      await transaction((tx) => {
        const amounts = Array.from({ length: 20 }, () => ({ n }));
        tx.push(debits.name, amounts);
        tx.push(credits.name, amounts);
      });
    }
  },

  async dies(source, { data }) {
    for (let n = 0; n < 1000; n++) while (!source.tryPush({ n }));
    if (data.how === 'exit') process.exit(data.code);
    if (data.how === 'unawaited') return void source.push({ n: 'x' });
    const error = data.how.endsWith('DOMException')
      ? new DOMException('too late', 'TimeoutError')
      : Object.assign(new TypeError('the feed broke'), { code: 'E_FEED' });
    if (data.how.startsWith('throw')) throw error;
    setTimeout(() => {
      throw error;
    });
    await sleep(10_000);
  },

  async diesMidCommit(source) {
    await source.push([{ n: 1 }, { n: 2 }]);
    void source.push(Array.from({ length: 200_000 }, () => ({ n: -1 })));
    await sleep(5);
    process.exit(3);
  },

  largeThenExit(source, { data }) {
    if (source.tryPush({ text: 'é☃'.repeat(data.size) })) process.exit(0);
  },

  async quiet(_source, { signal }) {
    await aborted(signal);
  },

  async throwsAtAbort(_source, { signal }) {
    await aborted(signal);
    signal.throwIfAborted();
  },

  async subscribesAtAbort(source, { signal, subscribe }) {
    await aborted(signal);
    for await (const change of await subscribe(source.name)) void change;
  },

  /** Fills the table, empties it if asked to, and pushes once more. */
  async refills(source, { data }) {
    const keys = Array.from({ length: 100 }, (_, n) => ({ n }));
    await source.push(keys);
    await assert.rejects(async () => {
      for (;;) await source.push(keys[0]);
    }, /maxStateBytes/);
    await source.delete(data.empties ? keys : { n: -1 });
    await source.push({ n: 100 });
  },

  async deaf() {
    await new Promise(() => undefined);
  },

  async echo(source, { signal, onMessage }) {
    await sleep(20);
    onMessage((n) => source.push({ n }));
    await aborted(signal);
  },

  async offsets(source, { transaction, onProcessed, load }) {
    await load(source.name, [{ n: 0 }]);
    const processed = new Promise((resolve) => onProcessed(resolve));
    await transaction((tx) => tx.push(source.name, { n: 1 }), '4711');
    await source.push({ n: Number(await processed) });
  },

  /** Reads `visits` stretches of a topic, subscribing anew for each, and reports on each. */
  async reads(report, { data, subscribe, signal }) {
    for (let visit = 0; visit < data.visits && !signal.aborted; visit++) {
      const channel = await subscribe(data.topic);
      await report.push({ reader: data.reader, first: 0, count: -1, faults: 0 });
      if (data.gate) while (Atomics.load(data.gate, 0) === 0) await sleep(2);
      let [first, count, faults] = [0, 0, 0];
      for await (const { row, sequence } of channel) {
        first ||= sequence;
        if (sequence !== first + count++ || row.n !== sequence - 1 || !isIntact(row)) faults++;
        if (count === data.length) break;
      }
      await report.push({ reader: data.reader, first, count, faults });
    }
  },

  async mirrors(out, { data, subscribe }) {
    const channel = await subscribe(data.topic, {
      batch: true,
      events: ['insert', 'update', 'delete', 'watermark'],
    });
    await out.push({ event: 'ready' });
    for await (const batch of channel) {
      if (batch.toArrow().numRows !== batch.rows().length) throw new Error('Arrow has other rows');
      await out.push([...batch].map((event) => ({ event })));
    }
  },
};

export default (source, context) => scripts[context.data.run](source, context);
