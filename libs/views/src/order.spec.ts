import { chunkOf, fieldsOf } from '../../../test/plans.js';
import { compileOrder } from './order.js';

describe('compileOrder', () => {
  it.each<[string, unknown[][]]>([
    ['double', [[-Infinity], [0, -0], [Infinity], [NaN]]],
    ['bigint', [[-1n], [2n ** 53n], [2n ** 53n + 1n]]],
    ['numeric', [['-2'], ['1', '1.00'], ['9'], ['10']]],
    ['text', [[''], ['Z'], ['a'], ['\uffff'], ['😀']]],
    ['bytes', [[Uint8Array.of()], [Uint8Array.of(2), Uint8Array.of(2)], [Uint8Array.of(10)]]],
    ['json', [['null'], ['"a"'], ['9'], ['10'], ['{"a":1,"b":2}', '{"b":2,"a":1}']]],
  ])('sorts %s as Postgres does, with NULL at either end', (type, classes) => {
    const fields = fieldsOf(`${type}?`);
    const chunk = chunkOf(
      fields,
      [...classes.flat(), null].map((value) => [value]),
    );
    for (const descending of [false, true]) {
      for (const nullsFirst of [false, true]) {
        const order = compileOrder(fields, [{ column: 0, descending, nullsFirst }]);
        const ranks = [
          ...classes.flatMap((ties, n) => ties.map(() => (descending ? -n : n))),
          nullsFirst ? -99 : 99,
        ];
        const signs = ranks.map((_, i) => ranks.map((_, j) => Math.sign(order(chunk, i, chunk, j))));
        expect(signs).toEqual(ranks.map((a) => ranks.map((b) => (a === b ? 0 : Math.sign(a - b)))));
      }
    }
  });
});
