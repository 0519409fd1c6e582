import { expect, it } from '@jest/globals';
import { writeRuns } from '../dist/esm/data/src/index.js';
import { decoderFor } from '../dist/esm/nest/src/ingest/formats.js';
import { jsonItems } from '../dist/esm/nest/src/ingest/json-items.js';

const PIECES = [',', ',', ' ', '1', '{}', '[', ']', '}', '"', '\\', '"],["', '{"a":[1,"\\"{"]}', '1,'];

const outcomeOf = (read) => {
  try {
    return JSON.stringify(read());
  } catch (error) {
    return error instanceof SyntaxError || error.message.includes('is not JSON') ? 'refused' : error;
  }
};

it('reads a long array as JSON.parse does, whatever stands where it is cut', () => {
  const long = `"${'x'.repeat(2 ** 18)}"`;
  const outcomes = new Set();
  for (const head of [` [${long}`, `[${' '.repeat(2 ** 18)}`]) {
    for (const first of PIECES) {
      for (const second of PIECES) {
        for (const tail of [']', `,${long},2] `]) {
          const text = head + first + second + tail;
          const expected = outcomeOf(() => JSON.parse(text));
          outcomes.add(expected === 'refused');
          if (outcomeOf(() => [...jsonItems(text)].flat()) !== expected)
            throw new Error(first + second + tail[0]);
        }
      }
    }
  }
  expect(outcomes.size).toBe(2);
});

it.each([
  ['application/json', (rows) => `[${rows}]`],
  ['application/x-ndjson', (rows) => rows.join('\n')],
])('holds few parsed rows of %s at a time, however large each is', (type, bodyOf) => {
  for (const size of [50, 5000, 100_000]) {
    const rows = Array(4e6 / size).fill(JSON.stringify({ text: 'x'.repeat(size) }));
    const counts = [];
    decoderFor('/', type)(Buffer.from(bodyOf(rows)), {
      addChanges: (changes) => writeRuns({ columns: [] }, changes, (_, { length }) => counts.push(length)),
    });
    expect(counts.reduce((sum, count) => sum + count)).toBe(rows.length);
    expect(Math.max(...counts) * size).toBeLessThan(2 ** 19);
  }
});
