import assert from 'node:assert/strict';

const MIB = 2 ** 20;

export const nested = (depth) => JSON.parse('['.repeat(depth) + ']'.repeat(depth));
export const wide = (count, value) =>
  Object.fromEntries(Array.from({ length: count }, (_, n) => [`c${n}`, value(n)]));

export function refused(attempt, code, words) {
  return assert.rejects(async () => attempt(), { code, message: new RegExp(words) });
}

function blobs(count, size) {
  const blob = new Uint8Array(size);
  return Array.from({ length: count }, (_, id) => ({ id, blob }));
}

/** Each tries a limit on a source, from over it down to the one write that must be made. Any thread can run them. */
export const WRITES = {
  async row(source) {
    for (const size of [256 * MIB, 16 * MIB + 1]) {
      for (const values of [{ text: 'x'.repeat(size) }, { blob: new Uint8Array(size) }]) {
        const [[name, value]] = Object.entries(values);
        await refused(() => source.push({ id: 0, ...values }), 'LIMIT_EXCEEDED', '16 MiB');
        await refused(() => source.pushColumns({ id: [0], [name]: [value] }), 'LIMIT_EXCEEDED', '16 MiB');
      }
    }
    await source.push({ id: 0, text: 'É'.repeat(16 * MIB) });
  },

  async overCommit(source) {
    const text = 'x'.repeat(MIB);
    for (const count of [100_000, 512]) {
      const id = Array.from({ length: count }, (_, n) => n);
      await refused(() => source.push(id.map((id) => ({ id, text }))), 'LIMIT_EXCEEDED', '512 MiB');
      await refused(() => source.pushColumns({ id, text: id.map(() => text) }), 'LIMIT_EXCEEDED', '512 MiB');
    }
    const rows = blobs(1024, MIB);
    const columns = { id: rows.map(({ id }) => id), blob: rows.map(({ blob }) => blob) };
    await refused(() => source.pushColumns(columns), 'LIMIT_EXCEEDED', '512 MiB');
    await source.push({ id: 0, text });
  },

  commit: (source) => source.push(blobs(512, MIB - 100)),

  columns: (source) => source.push(wide(1600, (n) => n)),

  async json(source) {
    for (const depth of [1e6, 501])
      await refused(() => source.push({ id: 0, doc: nested(depth) }), 'INVALID_ROW', '500 deep');
    await source.push({ id: 0, doc: nested(500) });
  },
};

export default (source, { data }) => WRITES[data](source);
