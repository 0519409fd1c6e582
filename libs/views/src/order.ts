import { compile, type Chunk } from '../../data/src/index.js';
import { ORDERINGS, type Field, type SortKey } from '../../sql/src/runtime.js';
import { readJson } from '../../sql/src/values/json.js';
import { termOf } from './state/key-code.js';

/** Negative if row `i` of `a` comes before row `j` of `b`, and 0 if they tie. */
export type RowOrder = (a: Chunk, i: number, b: Chunk, j: number) => number;

export function compileOrder(fields: readonly Field[], order: readonly SortKey[]): RowOrder {
  const bindings: Record<string, unknown> = { readJson };
  const tests = order.map(({ column, descending, nullsFirst }, n) => {
    const field = fields[column];
    const { type } = field;
    const [a, b] = [termOf(field, (lane) => `a[${lane}]`, 'i'), termOf(field, (lane) => `b[${lane}]`, 'j')];
    const [first, second] = descending ? [b, a] : [a, b];
    let test = `const x = ${first.value}, y = ${second.value};`;
    // Of floats, only NaN needs the call.
    if (!ORDERINGS[type] || type === 'real' || type === 'double') {
      test += 'if (x < y) return -1; if (x > y) return 1;';
    }
    if (ORDERINGS[type]) {
      bindings[`compare${n}`] = ORDERINGS[type];
      const values = type === 'json' ? 'readJson(x), readJson(y)' : 'x, y';
      test += `if (x !== y) { const sign = compare${n}(${values}); if (sign !== 0) return sign; }`;
    }
    if (!a.isNull) return `{ ${test} }`;
    return `if (${a.isNull} !== ${b.isNull}) return ${a.isNull} === ${nullsFirst} ? -1 : 1;
      if (!${a.isNull}) { ${test} }`;
  });
  return compile(bindings, `return (a, i, b, j) => { ${tests.join('\n')} return 0; };`);
}

/** Some order by these columns. Rows tie in it just where GROUP BY would put them together. */
export function compileGrouping(fields: readonly Field[], columns: readonly number[]): RowOrder {
  return compileOrder(
    fields,
    columns.map((column) => ({ column, descending: false, nullsFirst: false })),
  );
}
