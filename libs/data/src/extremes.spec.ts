// Inputs that are too large or too rare for a fuzzer to draw.
import { expect, it } from '@jest/globals';
import { toDecimal } from './decimal.js';
import { integer, parseExactJson, parseOptions, Schema, sourceSpec, Stager, writeRuns } from './index.js';

it('takes the largest decimal that Postgres does, and no digit more on either side', () => {
  const [whole, fraction] = ['9'.repeat(131_072), '9'.repeat(16_383)];
  expect(toDecimal(`-${whole}.${fraction}`)).toHaveLength(147_457);
  expect(
    [`${whole}0`, `${whole}e1`, `.${fraction}0`, `.${fraction}e-1`].map((text) => toDecimal(text)),
  ).toEqual(Array(4).fill(undefined));
});

it('refuses JSON that nests 100,000 deep around a long number for its depth, and not as a stack overflow', () => {
  const stager = new Stager(new Schema(sourceSpec('s', { columns: { doc: 'json' } })));
  const row = parseExactJson(`{"doc": ${'['.repeat(1e5)}1.00000000000000000001${']'.repeat(1e5)}}`);
  const write = () => writeRuns(stager.schema, [{ op: 'push', row }], (_, rows) => stager.rows(rows));
  expect(write).toThrow('at most 500 deep');
});

it.each([
  ['name', { ['a'.repeat(1e6)]: 1 }],
  ['bigint', { size: 10n ** 5000n }],
])('gives a short message for an option with a long %s', (_, options) => {
  expect(() => parseOptions('Owner', options, { size: integer(1) })).toThrow(/^Owner: .{1,300}$/);
});
