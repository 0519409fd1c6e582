// Nexmark's input, with the columns that its queries read: 1 person to 3 auctions to 46 bids, 10,000 events a second
// of event time, in order. Half the bids go to a hot auction, and three auctions in four come from a hot seller.
import { COMMIT_ROWS, doubles, ints, seeded, texts, type Draw, type RowIn } from './workload.js';

export type People = {
  source: 'person';
  columns: { id: Int32Array; name: string[]; city: string[]; state: string[]; ts: Float64Array };
};
export type Auctions = {
  source: 'auction';
  columns: Record<'id' | 'seller' | 'category', Int32Array> & Record<'ts' | 'expires', Float64Array>;
};
export type Bids = {
  source: 'bid';
  columns: Record<'auction' | 'bidder', Int32Array> & Record<'price' | 'ts', Float64Array>;
};
type Events = People | Auctions | Bids;

export type Person = RowIn<People>;
export type Auction = RowIn<Auctions>;
export type Bid = RowIn<Bids>;

const EVENT_TIME = `ts TIMESTAMP NOT NULL, WATERMARK FOR ts AS ts - INTERVAL '4' SECOND`;
export const PERSON = `CREATE SOURCE person (
  id INT NOT NULL, name TEXT NOT NULL, city TEXT NOT NULL, state TEXT NOT NULL, ${EVENT_TIME});`;
export const AUCTION = `CREATE SOURCE auction (
  id INT NOT NULL, seller INT NOT NULL, category INT NOT NULL, expires TIMESTAMP NOT NULL, ${EVENT_TIME});`;
export const BID = `CREATE SOURCE bid (
  auction INT NOT NULL, bidder INT NOT NULL, price DOUBLE PRECISION NOT NULL, ${EVENT_TIME});`;

const FIRST_NAMES = ['Ada', 'Boris', 'Chen', 'Dalia', 'Emeka', 'Freya', 'Goran', 'Hana', 'Ivo', 'Juno'];
const LAST_NAMES = ['Abara', 'Berg', 'Costa', 'Dunn', 'Eriksen', 'Fujii', 'Grant', 'Haddad', 'Ito'];
const NAMES = FIRST_NAMES.flatMap((first) => LAST_NAMES.map((last) => `${first} ${last}`));
const CITIES = ['Phoenix', 'Los Angeles', 'Boise', 'Portland', 'Bend', 'Seattle', 'Cheyenne'];
const STATES = ['AZ', 'CA', 'ID', 'OR', 'WA', 'WY'];

/** A round is 5 s of event time. This is how many commits each source has in one. */
const SHARES = { person: 1, auction: 3, bid: 46 };
const ROUND_MS = 5000;

/** One of the last `among` ids up to `newest`, or a hot one, which changes every 100 ids. */
function recent(draw: Draw, newest: number, among: number, hotPercent: number): number {
  return draw(100) < hotPercent ? newest - (newest % 100) : Math.max(0, newest - draw(among));
}

function commitOf(source: Events['source'], index: number, draw: Draw): Events {
  const first = index * COMMIT_ROWS;
  const newest = (other: Events['source'], n: number): number =>
    Math.floor(((first + n) * SHARES[other]) / SHARES[source]);
  const id = (n: number): number => first + n;
  const ts = doubles((n) => Math.floor(((first + n) * ROUND_MS) / (SHARES[source] * COMMIT_ROWS)));
  const anyOf = (values: string[]): string[] => texts(() => values[draw(values.length)]);
  if (source === 'person')
    return {
      source,
      columns: { id: ints(id), name: anyOf(NAMES), city: anyOf(CITIES), state: anyOf(STATES), ts },
    };
  if (source === 'auction') {
    const seller = ints((n) => recent(draw, newest('person', n), 1000, 75));
    const expires = doubles((n) => ts[n] + 1 + draw(330));
    return { source, columns: { id: ints(id), seller, category: ints(() => 10 + draw(5)), ts, expires } };
  }
  const auction = ints((n) => recent(draw, newest('auction', n), 100, 50));
  const bidder = ints((n) => recent(draw, newest('person', n), 1000, 75));
  return { source, columns: { auction, bidder, price: doubles(() => 100 + draw(100_000_000)), ts } };
}

/** The commits of these sources. A row comes after those that it refers to. */
export function events<C extends Events>(...sources: C['source'][]): (count: number) => C[] {
  return (count) => {
    const draw = seeded(3);
    const commits: Events[] = [];
    for (let round = 0; commits.length < count; round++) {
      for (const source of sources) {
        for (let n = 0; n < SHARES[source]; n++)
          commits.push(commitOf(source, round * SHARES[source] + n, draw));
      }
    }
    return commits.slice(0, count) as C[];
  };
}
