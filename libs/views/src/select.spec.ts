import { OperatorRig } from '../../../test/plan-rigs.js';
import {
  call,
  column,
  compare,
  fieldsOf,
  RandomTable,
  scan,
  seeded,
  seeds,
  select,
  sorted,
} from '../../../test/plans.js';
import { constant, form } from '../../sql/src/expression.js';
import { Select } from './select.js';

const fields = fieldsOf('int', 'int?', 'text?', 'json?', 'bigint?');
const table = scan({ name: 't', fields, key: [0] });
const [id, amount, text, json, big] = fields.map((_, n) => column(fields, n));

describe('Select', () => {
  it('filters, computes and stores cells, and leaves out the rows that fail', () => {
    const random = seeded(1);
    const maybe = (value) => (random(4) === 0 ? null : value);
    const values = () => [
      maybe(random(5) - 1),
      maybe(`t${random(3)}`),
      maybe(['null', '{"a":[1]}'][random(2)]),
      maybe(7n),
    ];
    const source = new RandomTable(random, 300, values);
    const expressions = [
      id,
      call('/', 'int', constant('int', 12), amount),
      compare(amount, '>', constant('int', 1)),
      call('||', 'text', text, constant('text', '!')),
      form('coalesce', 'json', [json, constant('json', null)]),
      call('+', 'bigint', big, constant('bigint', 1n)),
    ];
    const rig = new OperatorRig(
      Select,
      select(table, expressions, [0], compare(text, '<>', constant('text', 't0'))),
    );
    const kept = (row) => row[2] !== null && row[2] !== 't0';
    let failed = 0;
    for (const step of seeds(60)) {
      const changes = source.changes(step % 10 === 9 ? 9000 : 20);
      failed += changes.filter(([weight, row]) => weight > 0 && kept(row) && row[1] === 0).length;
      rig.push(0, changes).finish();
      const expected = [...source.rows.values()]
        .filter((row) => kept(row) && row[1] !== 0)
        .map(([key, n, word, document, wide]) => [
          ...[key, n && 12 / n, n === null ? null : Number(n > 1)],
          ...[`${word}!`, document, wide && wide + 1n],
        ]);
      expect([rig.rows, rig.failed]).toEqual([sorted(expected), failed]);
    }
  });

  it('swallows an update of columns that it does not select', () => {
    const rig = new OperatorRig(Select, select(table, [id, amount], [0]));
    const row = (word) => [1, 2, word, null, null];
    rig.push(0, [[1, row('a')]]).finish();
    expect(
      rig
        .push(0, [
          [-1, row('a')],
          [1, row('b')],
        ])
        .finish(),
    ).toEqual([]);
  });

  it('fails a row whose computed texts pass 16 MiB together', () => {
    const long = call('repeat', 'text', text, amount);
    const rig = new OperatorRig(Select, select(table, [id, long, long], [0]));
    const emitted = rig
      .push(
        0,
        [2 ** 23, 2 ** 23 + 1, 1].map((count, n) => [1, [n, count, 'x', null, null]]),
      )
      .finish();
    expect([emitted.map(([, row]) => row[0]), rig.failed]).toEqual([[0, 2], 1]);
  });
});
