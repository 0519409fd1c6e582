import { ViewRig } from '../../../test/plan-rigs.js';
import { RandomTable, seeded, seeds } from '../../../test/plans.js';
import { Schema, sourceSpec } from '../../data/src/index.js';
import { loadParser, Script, sourceInput } from '../../sql/src/index.js';

const columns = { id: 'int', link: 'int?', tag: 'text?', n: 'int', ts: 'timestamp?' };
const inputs = ['t', 'u'].map((name) =>
  sourceInput(new Schema(sourceSpec(name, { columns, key: ['id'] })), undefined),
);
const shapes = inputs.map(({ shape }) => shape);
const catalog = {
  find: ({ name }) => inputs.find(({ shape }) => shape.name === name),
  names: () => ['t', 'u'],
};

beforeAll(() => loadParser());

// The planner shortens keys wherever it can, and an operator that emits in the wrong order then goes wrong.
describe('A planned view', () => {
  it.each([
    'SELECT a.id, 6 / b.n AS share, c.tag FROM t a LEFT JOIN t b ON a.link = b.id LEFT JOIN u c ON b.link = c.id',
    'SELECT t.n, u.tag FROM t RIGHT JOIN u ON t.id = u.link AND 6 / t.n > u.n',
    'SELECT * FROM (SELECT tag, sum(n) AS a FROM t GROUP BY tag) x FULL JOIN (SELECT DISTINCT tag FROM u) y USING (tag)',
    'SELECT id FROM t WHERE link NOT IN (SELECT link FROM u WHERE n > 2)',
    'SELECT id FROM t WHERE NOT EXISTS (SELECT 1 FROM u WHERE u.tag = t.tag AND u.n > t.n)',
    'SELECT t.id FROM t JOIN (SELECT max(n) AS n FROM t) most ON t.n = most.n ORDER BY id DESC LIMIT 2 OFFSET 1',
    `SELECT u.id, best.id AS best FROM u LEFT JOIN (
       SELECT id, tag, row_number() OVER (PARTITION BY tag ORDER BY n) AS place FROM t) best
     ON best.tag = u.tag WHERE best.place = 1`,
    'SELECT * FROM (SELECT id, row_number() OVER (PARTITION BY tag ORDER BY n DESC) AS place FROM t) r WHERE place IN (2, 3) AND place <= 3',
    'SELECT tag, count(*) AS n FROM (SELECT tag FROM t UNION ALL SELECT tag FROM u) b GROUP BY tag HAVING count(*) > 2',
    "SELECT t.id, u.n FROM t LEFT JOIN u ON t.link = u.id WHERE t.ts > now() - INTERVAL '5 milliseconds'",
  ])('is after every commit what it would be if created then: %s', (sql) => {
    const { plan } = Script.query('v', sql).plan('v', catalog, {});
    for (const seed of seeds(2)) {
      const random = seeded(seed);
      const rig = new ViewRig(shapes, [plan]);
      const maybe = (value) => (random(8) === 0 ? null : value);
      const values = () => [
        maybe(random(8)),
        maybe('abc'[random(3)]),
        random(5),
        maybe(rig.now + random(10)),
      ];
      const [t, u] = shapes.map(() => new RandomTable(random, 8, values));
      for (let step = 0; step < 40; step++) {
        rig.commit({ t: t.changes(4), u: u.changes(4) }, rig.now + random(4));
        const fresh = new ViewRig(shapes);
        fresh.now = rig.now;
        fresh.create([plan], {}, { t: [...t.rows.values()], u: [...u.rows.values()] });
        expect([rig.view('v').error, rig.rows('v')]).toEqual([undefined, fresh.rows('v')]);
        if (random(15) === 0) rig.restore();
      }
    }
  });
});
