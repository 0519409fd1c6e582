import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from '@jest/globals';
import { defineView } from 'nestjs-ringside';
import { collect, until } from './app.js';
import { describeWithPostgres, eventually, usePostgres } from './postgres.js';

const QUERIES = {
  totals: `SELECT a.total AS accounts, t.total AS tellers, b.total AS branches
    FROM (SELECT bid, sum(abalance) AS total FROM pgbench_accounts GROUP BY bid) a
    JOIN (SELECT bid, sum(tbalance) AS total FROM pgbench_tellers GROUP BY bid) t ON t.bid = a.bid
    JOIN (SELECT bid, sum(bbalance) AS total FROM pgbench_branches GROUP BY bid) b ON b.bid = a.bid`,
  richest: 'SELECT aid, abalance FROM pgbench_accounts ORDER BY abalance DESC, aid LIMIT 20',
  overdrawn: `SELECT aid % 7 AS part, count(*) AS n, min(abalance) AS worst FROM pgbench_accounts
    WHERE abalance < 0 GROUP BY aid % 7 ORDER BY part`,
  shares: `SELECT t.tid, b.bbalance - t.tbalance AS rest FROM pgbench_tellers t
    JOIN pgbench_branches b ON b.bid = t.bid ORDER BY t.tid`,
};
const asText = (rows) => rows.map((row) => Object.values(row).join());

describeWithPostgres('under pgbench', () => {
  const db = usePostgres();

  test('views equal Postgres and totals agree at every commit, through a killed connection and restarts', async () => {
    const pgbench = (...flags) => promisify(execFile)(db.cluster.program('pgbench'), [...flags, db.url]);
    const load = () => {
      const running = pgbench('-n', '-c', '3', '-R', '300', '-T', '150');
      // A restart of the server ends it with an error.
      const ended = running.catch(() => undefined);
      return () => (running.child.kill(), ended);
    };
    await pgbench('-i', '-q');
    let stopLoad = load();
    try {
      const views = Object.entries(QUERIES).map(([name, sql]) => defineView(name, { sql }));
      const tables = ['pgbench_accounts', 'pgbench_tellers', 'pgbench_branches'];
      const { subs, ringside, connector } = await db.follow(tables, {}, { views });
      await ringside.settled();
      const totals = collect(subs, 'totals');
      const flows = async () => {
        const { length } = totals;
        await until(() => totals.length > length + 300 && connector().state === 'running');
      };
      await flows();
      await db.disconnect();
      await flows();
      for (const signal of ['SIGINT', 'SIGQUIT'] as const) {
        await db.cluster.stop(signal);
        await stopLoad();
        await db.restart();
        stopLoad = load();
        await flows();
      }
      await stopLoad();

      await eventually(async () => {
        for (const [name, sql] of Object.entries(QUERIES))
          expect(asText((await subs.snapshot(name)).rows)).toEqual(asText(await db.sql(sql)));
      });
      const accounts = (await subs.snapshot('pgbench_accounts', { where: 'abalance <> 0' })).rows;
      expect(asText(accounts).sort()).toEqual(
        asText(await db.sql('SELECT * FROM pgbench_accounts WHERE abalance <> 0')).sort(),
      );
      expect(
        totals.filter(
          ({ type, row }) =>
            type !== 'update' || row.accounts !== row.tellers || row.tellers !== row.branches,
        ),
      ).toEqual([]);
      expect(connector().restarts).toBeGreaterThanOrEqual(3);
    } finally {
      await stopLoad();
    }
  }, 240_000);
});
