import { PGlite } from '@electric-sql/pglite';
import { live } from '@electric-sql/pglite/live';
import type { Sample } from '../suite.js';
import { changedVolumes } from './changed-volumes.js';
import { Checksum, drive, type Length } from './drive.js';
import { TRADE_COLUMNS } from './market.js';
import { VOLUME_QUERY, type Volume } from './volume.js';
import { converted, type Commit, type Workload } from './workload.js';

/** A commit is one statement, with an array for each column. */
const toArrays = ({ columns }: Commit): string[] =>
  Object.values(columns).map((cells) => `{${cells.join()}}`);

const APPEND = `
  INSERT INTO trades SELECT symbol, price, qty, to_timestamp(ts / 1000)
  FROM unnest($1::text::text[], $2::text::float8[], $3::text::int[], $4::text::float8[]) AS t(symbol, price, qty, ts)`;
const REPLACE = `
  INSERT INTO trades SELECT id, symbol, price, qty, to_timestamp(ts / 1000)
  FROM unnest($1::text::int[], $2::text::text[], $3::text::float8[], $4::text::int[], $5::text::float8[])
    AS t(id, symbol, price, qty, ts)
  ON CONFLICT (id) DO UPDATE SET price = excluded.price, qty = excluded.qty, ts = excluded.ts`;

/** A live query runs again after each commit, so this slows as its table grows, and a short run flatters it. */
export async function pglite<C extends Commit>(
  workload: Workload<Volume, C>,
  length: Length,
): Promise<Sample> {
  const checksum = new Checksum(workload);
  const show = changedVolumes(checksum.emit);
  const db = await PGlite.create({ extensions: { live } });
  await db.exec(
    `CREATE UNLOGGED TABLE trades (${workload.keyed ? 'id INT PRIMARY KEY, ' : ''}${TRADE_COLUMNS})`,
  );
  let refreshed = (): void => undefined;
  await db.live.query<Volume>(VOLUME_QUERY, [], ({ rows }) => {
    rows.forEach(show);
    refreshed();
  });
  const { value } = await drive(workload, length, {
    checksum,
    prepare: (commits) => converted(commits, toArrays),
    async take(commits) {
      for (const arrays of commits) {
        const delivered = new Promise<void>((resolve) => (refreshed = resolve));
        await db.query(workload.keyed ? REPLACE : APPEND, arrays);
        await delivered;
      }
    },
  });
  await db.close();
  return { value };
}
