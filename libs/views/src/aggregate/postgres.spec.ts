import { PGlite } from '@electric-sql/pglite';
import { retract, Rig, seeded, type Row } from '../../../../test/aggregates/rig.js';
import { formatInterval, interval } from '../../../sql/src/values/interval.js';

const SPREADS = ['var_samp', 'var_pop', 'stddev_samp', 'stddev_pop'];
const { below, pick } = seeded(11);
const digits = (most: number) =>
  BigInt(Array.from({ length: 1 + below(most) }, () => pick([0, 0, 1, 5, 9, below(10)])).join(''));
const signed = (most: number) => digits(most) * pick([1n, 1n, -1n]);

function decimal(units: bigint, scale: number): string {
  const text = String(units)
    .replace('-', '')
    .padStart(scale + 1, '0');
  return (units < 0n ? '-' : '') + (scale > 0 ? `${text.slice(0, -scale)}.${text.slice(-scale)}` : text);
}

let db: PGlite;
beforeAll(() => void (db = new PGlite()));
afterAll(() => db.close());

describe('exact aggregates', () => {
  it.each<[string, string, () => unknown]>([
    ['smallint', 'smallint', () => below(5) - 1],
    ['int', 'int', () => Number(signed(9))],
    ['int53', 'bigint', () => Number(signed(15)) * 9],
    ['bigint', 'bigint', () => signed(18) * 9n],
    ['numeric(12,2)', 'numeric(12,2)', () => decimal(signed(12), 2)],
    ['numeric', 'numeric', () => decimal(signed(pick([2, 6, 40])), pick([0, 0, 1, 2, 5, 30]))],
    ['numeric', 'numeric', () => decimal(signed(200), pick([0, 190, 600]))],
    ['interval', 'interval', () => interval(below(30) - 5, below(70) - 9, signed(14))],
  ])('of %s have the digits of Postgres as rows come and go', async (type, theirs, draw) => {
    const names = type === 'interval' ? ['sum', 'avg'] : ['sum', 'avg', ...SPREADS];
    // Which spelling DISTINCT takes is open.
    const modes = type === 'interval' || type === 'numeric' ? [false] : [false, true];
    const calls = modes.flatMap((distinct) => names.map((name) => ({ name, of: 'x', distinct })));
    const rig = new Rig({ columns: { id: 'int', x: `${type}?` }, calls });
    const text = (value) =>
      value === null ? null : type === 'interval' ? formatInterval(value) : String(value);
    const select = calls.map(
      ({ name, distinct }) => `${name}(${distinct ? 'DISTINCT' : ''} x::${theirs})::text`,
    );
    const live: Row[] = [];
    for (let id = 0; id < 250; id++) {
      if (below(9) < live.length) rig.step(retract(live.splice(below(live.length), 1)[0]));
      else rig.step(live[live.push({ id, x: below(10) === 0 ? null : draw() }) - 1]);
      const values = live.map(({ x }) => text(x));
      const { rows } = await db.query(`SELECT ${select} FROM unnest($1::text[]) AS x`, [values], {
        rowMode: 'array',
      });
      expect([values, rig.rows[0].map(text)]).toEqual([values, rows[0]]);
    }
  });
});
