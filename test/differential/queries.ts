import { either, markOf, onlyTheirs, seconds } from './dialect.js';
import { Expressions, isOrdered, type Term } from './expressions.js';
import { comparable, joined, timeBounds } from './from.js';
import { clause, grouped, groupKeys } from './grouping.js';
import type { Random } from './random.js';
import { aliased, relationOf, scan, selectList, totalOrder } from './relations.js';
import type { From, Query, Relation } from './relations.js';
import type { Table, Type } from './sources.js';
import { anyWindow, windowed, type Windowing } from './windows.js';

const MAX_JOINED_ROWS = 600;

export interface Setting {
  tables: Table[];
  /** The views that it may read. */
  views: Relation[];
  bootstrap: boolean;
  /** Whether it may use now(). */
  clock: boolean;
}

const typesOf = (terms: Term[]) => terms.map(({ type }) => type);

/** Makes the query of one view. `depth` is how many more levels of subquery there may be. */
export class Queries {
  private names = 0;
  /** How many queries enclose the one being made, itself included. Only the outermost may sort without a limit. */
  private nesting = 0;
  private readonly withs: Relation[] = [];

  constructor(
    private readonly random: Random,
    private readonly setting: Setting,
  ) {}

  any(depth: number): Query {
    const { random } = this;
    const timed = this.setting.tables.filter((table) => table.timed);
    this.nesting++;
    const query = random.weighted<Query>(
      [5, () => this.plain(depth)],
      [6, () => this.aggregate(depth)],
      [1, () => this.distinct(depth)],
      [2, () => this.sorted(depth)],
      [2, () => this.ranked(depth)],
      [2, () => this.union(depth)],
      [1, () => this.windowsThatStayOpen(depth)],
      [timed.length > 0 ? 2 : 0, () => this.windows(random.pick(timed))],
      [depth > 0 ? 2 : 0, () => this.with(depth)],
    );
    this.nesting--;
    return query;
  }

  windows(table: Table, options: Pick<Windowing, 'closedBy' | 'retention'> = {}): Query {
    const window = anyWindow(this.random);
    const alias = this.name('t');
    const rows = scan(table, this.setting.bootstrap, (mark) => window.isLate('ts', mark));
    return windowed(this.random, {
      window,
      from: aliased(rows, alias),
      alias,
      time: `${alias}.ts`,
      ...options,
    });
  }

  /** Some rows make it fail. Postgres is told to leave them out. */
  failing(): Query {
    const { random } = this;
    const from = aliased(scan(random.pick(this.setting.tables), this.setting.bootstrap), 't');
    const [value, succeeds] = random.pick([
      ['12 / t.g', 't.g IS DISTINCT FROM 0'],
      ['t.i * 1000000000 / 1000000000', 'abs(t.i) <= 2'],
      [`coalesce(nullif(t.t, 'a'), '7')::int`, `coalesce(t.t IN ('a', '12'), true)`],
    ]);
    const key = new Expressions(random, from.scope).column();
    const rows = `FROM ${from.sql}${onlyTheirs(` WHERE ${succeeds}`)}`;
    const [sql, type] = random.pick<[string, Type]>([
      [`${value} AS c1 ${rows}`, 'int'],
      [`sum(${value}) AS c1 ${rows} GROUP BY 1`, 'bigint'],
    ]);
    return { ...from, sql: `SELECT ${key.sql} AS c0, ${sql}`, types: [key.type, type] };
  }

  private name(prefix: string): string {
    return `${prefix}${this.names++}`;
  }

  private relation(depth: number): Relation {
    const { random, withs } = this;
    const { tables, views, bootstrap } = this.setting;
    return random.weighted(
      [5, () => scan(random.pick(tables), bootstrap)],
      [views.length > 0 ? 3 : 0, () => random.pick(views)],
      [withs.length > 0 ? 12 : 0, () => random.pick(withs)],
      [depth > 0 ? 5 : 0, () => relationOf(this.any(depth - 1))],
    );
  }

  private from(depth: number): From {
    const { random } = this;
    const streams = this.setting.tables.filter(({ key, delay }) => !key && delay !== undefined);
    if (streams.length > 0 && random.chance(15)) return this.streamJoin(streams);
    const first = this.relation(depth);
    let from = aliased(first, this.name('t'));
    for (let joins = random.pick([0, 0, 0, 0, 1, 1, 1, 2]); joins > 0; joins--) {
      const next = random.chance(15) ? first : this.relation(depth);
      const wider = joined(random, from, aliased(next, this.name('t')));
      if (wider.size <= MAX_JOINED_ROWS) from = wider;
    }
    return from;
  }

  private streamJoin(streams: Table[]): From {
    const aliases = [this.name('t'), this.name('t')];
    const [left, right] = aliases.map((alias) =>
      aliased(
        scan(this.random.pick(streams), true, (mark) => `ts < ${mark}`),
        alias,
      ),
    );
    return joined(this.random, left, right, timeBounds(this.random, `${aliases[0]}.ts`, `${aliases[1]}.ts`));
  }

  /** FROM and WHERE. */
  private rows(depth: number): From {
    const { random } = this;
    const from = this.from(depth);
    const input = new Expressions(random, from.scope);
    const times = this.setting.clock ? from.scope.filter(({ type }) => type === 'timestamp') : [];
    const test = () =>
      random.weighted(
        [3, () => input.condition()],
        [2, () => this.subquery(from.scope, depth)],
        [times.length > 0 ? 6 : 0, () => this.againstNow(random.pick(times).sql)],
      );
    const where = random.weighted<string[]>(
      [9, () => []],
      [7, () => [test()]],
      [3, () => [`(${test()} OR ${test()})`]],
      [1, () => [test(), `NOT (${test()} AND ${test()})`]],
    );
    return { ...from, sql: from.sql + clause('WHERE', where) };
  }

  private againstNow(time: string): string {
    const { random } = this;
    const now = either('now()', markOf('now'));
    const span = seconds(random.between(1, 8));
    const op = random.pick(['<', '<=', '>', '>=']);
    return random.pick([
      `${time} ${op} ${now}`,
      `${time} ${op} ${now} - ${span}`,
      `${now} ${op} ${time} + ${span}`,
      `${time} BETWEEN ${now} - ${span} AND ${now} + ${span}`,
    ]);
  }

  private subquery(outer: Term[], depth: number): string {
    const { random } = this;
    const from = aliased(this.relation(depth), this.name('t'));
    const [member, link] = [0, 1].map(() => comparable(random, outer, from.scope));
    const correlated = link && random.chance(60);
    const where = correlated ? [`${link[1].sql} = ${link[0].sql}`] : [];
    const visible = correlated && random.chance(40) ? [...outer, ...from.scope] : from.scope;
    if (random.chance(50)) where.push(new Expressions(random, visible).condition());
    const not = random.pick(['', 'NOT ']);
    const rows = `FROM ${from.sql}${clause('WHERE', where)}`;
    return member && random.chance(50)
      ? `${member[0].sql} ${not}IN (SELECT ${member[1].sql} ${rows})`
      : `${not}EXISTS (SELECT 1 ${rows})`;
  }

  private terms({ scope }: From): Term[] {
    const input = new Expressions(this.random, scope);
    return [input.column(), ...this.random.several(0, 4, () => input.any())];
  }

  private select(terms: Term[], from: From, rest = '', keyword = 'SELECT'): Query {
    const sql = `${keyword} ${selectList(terms)} FROM ${from.sql}${rest}`;
    return { sql, types: typesOf(terms), size: from.size, mayAppendOnly: from.mayAppendOnly };
  }

  private plain(depth: number): Query {
    const from = this.rows(depth);
    return this.select(this.terms(from), from);
  }

  private distinct(depth: number): Query {
    const from = this.rows(depth);
    return this.select(groupKeys(this.random, from, 1, 3), from, '', 'SELECT DISTINCT');
  }

  private aggregate(depth: number): Query {
    const from = this.rows(depth);
    const keys = this.random.chance(20) ? [] : groupKeys(this.random, from, 1, 2);
    const { terms, having } = grouped(this.random, from, keys);
    const rest =
      clause(
        'GROUP BY',
        keys.map(({ sql }) => sql),
        ', ',
      ) + clause('HAVING', having);
    const size = Math.min(from.size, 5 ** keys.length);
    const query = { ...this.select(terms, from, rest), size, mayAppendOnly: false };
    if (!terms.every(isOrdered) || this.random.chance(80)) return query;
    const [first, ...others] = this.random.shuffled(terms.map((_, n) => `c${n}`));
    return this.limited(query, totalOrder(this.random, [first], others));
  }

  private sorted(depth: number): Query {
    const from = this.rows(depth);
    const terms = this.terms(from).filter(isOrdered);
    const first = new Expressions(this.random, from.scope).varying().sql;
    const names = terms.map((_, n) => this.random.pick([`c${n}`, `${n + 1}`]));
    return this.limited(this.select(terms, from), totalOrder(this.random, [first], names, from.ties));
  }

  private limited(query: Query, order: string): Query {
    const { random } = this;
    const limit = random.chance(85) || this.nesting > 1 ? ` LIMIT ${random.pick([1, 2, 3, 5, 20])}` : '';
    const offset = limit && random.chance(30) ? ` OFFSET ${random.between(1, 3)}` : '';
    const size = limit ? Math.min(query.size, 10) : query.size;
    return { ...query, sql: `${query.sql} ORDER BY ${order}${limit}${offset}`, size, ordered: true };
  }

  private ranked(depth: number): Query {
    const { random } = this;
    const from = this.rows(depth);
    const input = new Expressions(random, from.scope);
    const terms = groupKeys(random, from, 1, 3);
    const partition = clause(
      'PARTITION BY',
      groupKeys(random, from, 0, 2).map(({ sql }) => sql),
      ', ',
    );
    const order = totalOrder(
      random,
      [input.column().sql],
      terms.map(({ sql }) => sql),
      from.ties,
    );
    const rank: Term = { sql: `row_number() OVER (${partition} ORDER BY ${order})`, type: 'bigint' };
    const inner = aliased(relationOf(this.select([...terms, rank], from)), this.name('t'));
    const bound = random.pick(['= 1', '<= 1', '<= 2', '<= 3', '< 3', '= 2', 'BETWEEN 2 AND 3']);
    const shown = random.chance(50) ? inner.scope : inner.scope.slice(0, -1);
    return this.select(shown, inner, ` WHERE ${inner.scope.at(-1).sql} ${bound}`);
  }

  private union(depth: number): Query {
    const first = this.plain(depth);
    const others = this.random.several(1, 2, () => {
      const from = this.rows(Math.max(0, depth - 1));
      const input = new Expressions(this.random, from.scope);
      return this.select(
        first.types.map((type) => ({ sql: input.of(type), type })),
        from,
      );
    });
    const all = [first, ...others];
    return {
      sql: all.map(({ sql }) => sql).join(' UNION ALL '),
      types: first.types,
      size: all.reduce((sum, { size }) => sum + size, 0),
      mayAppendOnly: all.every(({ mayAppendOnly }) => mayAppendOnly),
    };
  }

  private with(depth: number): Query {
    const name = this.name('w');
    const named = this.any(depth - 1);
    this.withs.push(relationOf(named, name));
    const body = this.random.pick([this.plain, this.aggregate, this.union]).call(this, depth - 1);
    this.withs.pop();
    return { ...body, sql: `WITH ${name} AS ${onlyTheirs('MATERIALIZED ')}(${named.sql}) ${body.sql}` };
  }

  /** Over a column that has no watermark, or that is the edge of another window. No row of either is ever late. */
  private windowsThatStayOpen(depth: number): Query {
    const alias = this.name('t');
    const from = aliased(this.relation(depth), alias);
    const times = from.scope.filter(({ type }) => type === 'timestamp');
    if (times.length === 0) return this.select(this.terms(from), from);
    return windowed(this.random, {
      window: anyWindow(this.random),
      from,
      alias,
      time: this.random.pick(times).sql,
    });
  }
}
