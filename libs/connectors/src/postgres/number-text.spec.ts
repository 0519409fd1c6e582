import { expect, it } from '@jest/globals';
import fc from 'fast-check';
import { parseNumber } from './number-text.js';

it('gives what Number gives, for any text', () => {
  const texts = fc.oneof(
    fc.stringMatching(/^-?\d{1,9}(\.\d{0,9})?$/),
    fc.stringMatching(/^[-+.e\d ]{0,5}$/),
    fc.double().map(String),
  );
  fc.assert(
    fc.property(texts, (text) => Object.is(parseNumber(text), Number(text))),
    { numRuns: 20_000, examples: [['-0'], ['.'], ['-'], [''], ['1.2.3'], ['-Infinity']] },
  );
  expect(parseNumber('-100.25')).toBe(-100.25);
});
