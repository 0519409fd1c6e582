import { expect, it } from '@jest/globals';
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
          if (outcomeOf(() => [...jsonItems(text)]) !== expected) throw new Error(first + second + tail[0]);
        }
      }
    }
  }
  expect(outcomes.size).toBe(2);
});
