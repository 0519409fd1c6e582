import { layoutOf, placeFields } from '../../../sql/src/runtime.js';
import { KeyTable } from './key-table.js';

const fieldsOf = (types, nullable) => placeFields(types.map((type) => ({ name: type, type, nullable })));

function rowOf(fields, values) {
  const chunk = layoutOf(fields).allocate(1);
  fields.forEach(({ lane, nullLane }, n) => {
    if (nullLane) chunk[nullLane][0] = Number(values[n] === null);
    if (!nullLane || values[n] !== null) chunk[lane][0] = values[n];
  });
  return chunk;
}

describe('KeyTable', () => {
  const span = (months, days) => ({ months, days, microseconds: 0n });

  it.each<[string, unknown[][]]>([
    ['double', [[0, -0], [NaN, -NaN], [Infinity], [1.5]]],
    ['bigint', [[0n], [2n ** 32n], [2n ** 53n], [2n ** 53n + 1n]]],
    ['numeric', [['1', '1.0', '1.00'], ['10', '10.0'], ['0', '0.00'], ['100']]],
    ['text', [[''], ['a'], ['a\0'], ['ab']]],
    ['json', [['{"a":1,"b":2}', '{"b":2,"a":1}'], ['null'], ['1'], ['"1"']]],
    ['bytes', [[Uint8Array.of(1, 2), Uint8Array.of(1, 2)], [Uint8Array.of()], [Uint8Array.of(0)]]],
    ['interval', [[span(1, 0), span(0, 30)], [span(0, 0)]]],
  ])('gives equal %s keys one slot, and NULL its own', (type, classes) => {
    const fields = fieldsOf([type], true);
    const { add } = new KeyTable(fields).probe(fields);
    const all = [...classes, [null, null]];
    const slots = all.map((values) => values.map((value) => add(rowOf(fields, [value]), 0)));
    expect(slots).toEqual(all.map((values, n) => values.map(() => n)));
  });

  it('finds keys from rows of another layout', () => {
    const strict = fieldsOf(['int', 'text'], false);
    const loose = fieldsOf(['text', 'double', 'int'], true);
    const table = new KeyTable(strict);
    table.probe(strict).add(rowOf(strict, [0, 'a']), 0);
    const { find } = table.probe([loose[2], loose[0]]);
    expect(find(rowOf(loose, ['a', null, 0]), 0)).toBe(0);
    expect(find(rowOf(loose, ['a', 1, null]), 0)).toBe(-1);
    expect(find(rowOf(loose, [null, 1, 0]), 0)).toBe(-1);
  });

  it('keeps slots through growth, removal and a restore, and reuses freed ones', () => {
    const fields = fieldsOf(['int', 'text'], false);
    let table = new KeyTable(fields);
    let probe = table.probe(fields);
    const model = new Map<number, number>();
    let most = 0;
    for (let n = 1, random = 1; n <= 30_000; n++) {
      random = (random * 48_271) % 0x7fffffff;
      const key = random % 2000;
      const row = rowOf(fields, [key % 50, `k${Math.floor(key / 50)}`]);
      if (probe.find(row, 0) !== (model.get(key) ?? -1)) throw new Error(`Key ${key} is lost at step ${n}.`);
      if (model.has(key)) table.remove(model.get(key)!);
      if (!model.delete(key)) model.set(key, probe.add(row, 0));
      most = Math.max(most, model.size);
      if (n % 7000 > 0) continue;
      table = new KeyTable(fields, structuredClone(table.save()));
      probe = table.probe(fields);
    }
    expect([table.size, new Set(model.values()).size, table.end]).toEqual([model.size, model.size, most]);
    expect(table.bytes).toBeGreaterThan(40 * model.size);
    for (const slot of model.values()) table.remove(slot);
    expect([table.bytes, table.has(0)]).toEqual([0, false]);
  });
});
