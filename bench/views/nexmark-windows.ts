// The Nexmark queries that have windows. They emit on update, which db-ivm can do too. For it and for the loops, a
// window and an id are packed into one number.
import { concat, map, reduce } from '@tanstack/db-ivm';
import { AUCTION, BID, events, PERSON } from './auctions.js';
import type { Auction, Auctions, Bid, Bids, People, Person } from './auctions.js';
import { innerJoin } from './inner-join.js';
import { counted, greatest, present } from './reducers.js';
import { COMMIT_ROWS, type Workload } from './workload.js';

const SIZE = 10_000;
const SLIDE = 2000;
const IDS = 2 ** 27;

const startOf = (ts: number, step: number): number => ts - (ts % step);
const pack = (start: number, id: number): number => start * IDS + id;
const windowIn = (key: number): number => Math.floor(key / IDS);
const idIn = (key: number): number => key - windowIn(key) * IDS;

interface HotItem {
  auction: number;
  window_start: number;
  bids: number;
}

interface Race {
  readonly counts: Map<number, number>;
  most: number;
  leaders: number[];
  shown: HotItem[];
}

export const q5: Workload<HotItem, Bids> = {
  sql: `${BID} CREATE MATERIALIZED VIEW result AS
    WITH counts AS (
      SELECT auction, window_start, count(*) AS bids FROM bid
      GROUP BY HOP(ts, INTERVAL '2 seconds', INTERVAL '10 seconds'), auction)
    SELECT c.auction, c.window_start, c.bids FROM counts c
    JOIN (SELECT window_start, max(bids) AS bids FROM counts GROUP BY window_start) most
      ON c.window_start = most.window_start AND c.bids = most.bids`,
  commits: events('bid'),
  digest: (row) => row.auction + row.window_start + row.bids,
  byHand(emit) {
    const races = new Map<number, Race>();
    return ({ columns: { auction, ts } }) => {
      const first = startOf(ts[0], SLIDE) - SIZE + SLIDE;
      races.delete(first - SLIDE);
      for (let start = first; start <= ts[COMMIT_ROWS - 1]; start += SLIDE) {
        const race: Race = races.get(start) ?? { counts: new Map(), most: 0, leaders: [], shown: [] };
        races.set(start, race);
        const [most, tied] = [race.most, race.leaders.length];
        for (let n = 0; n < COMMIT_ROWS; n++) {
          if (ts[n] < start || ts[n] >= start + SIZE) continue;
          const count = (race.counts.get(auction[n]) ?? 0) + 1;
          race.counts.set(auction[n], count);
          if (count === race.most) race.leaders.push(auction[n]);
          if (count <= race.most) continue;
          race.most = count;
          race.leaders = [auction[n]];
        }
        if (race.most === most && race.leaders.length === tied) continue;
        for (const row of race.shown) emit(row, -1);
        race.shown = race.leaders.map((id) => ({ auction: id, window_start: start, bids: race.most }));
        for (const row of race.shown) emit(row, 1);
      }
    };
  },
  dbIvm(input) {
    const counts = Array.from({ length: SIZE / SLIDE }, (_, n) =>
      input<Bid>('bid').pipe(
        map((bid): [number, number] => [pack(startOf(bid.ts, SLIDE) - n * SLIDE, bid.auction), 1]),
      ),
    )
      .reduce((all, one) => all.pipe(concat(one)))
      .pipe(reduce(counted));
    return innerJoin(
      counts.pipe(map(([key, bids]): [number, number] => [pack(windowIn(key), bids), idIn(key)])),
      counts.pipe(
        map(([key, bids]): [number, number] => [windowIn(key), bids]),
        reduce(greatest),
        map(([start, bids]): [number, number] => [pack(start, bids), 1]),
      ),
    ).pipe(map(([key, [auction]]) => ({ auction, window_start: windowIn(key), bids: idIn(key) })));
  },
};

export const q7: Workload<Bid, Bids> = {
  sql: `${BID} CREATE MATERIALIZED VIEW result AS
    SELECT b.auction, b.bidder, b.price, b.ts FROM bid b
    JOIN (SELECT window_start, window_end, max(price) AS price FROM bid GROUP BY TUMBLE(ts, INTERVAL '10 seconds')) top
      ON b.price = top.price AND b.ts >= top.window_start AND b.ts < top.window_end`,
  commits: events('bid'),
  digest: (row) => row.auction + row.bidder + row.price + row.ts,
  byHand(emit) {
    let end = 0;
    let most = 0;
    let highest: Bid[] = [];
    return ({ columns: { auction, bidder, price, ts } }) => {
      for (let n = 0; n < COMMIT_ROWS; n++) {
        if (ts[n] >= end) [end, most, highest] = [startOf(ts[n], SIZE) + SIZE, 0, []];
        if (price[n] < most) continue;
        if (price[n] > most) for (const beaten of highest.splice(0)) emit(beaten, -1);
        const bid = { auction: auction[n], bidder: bidder[n], price: (most = price[n]), ts: ts[n] };
        highest.push(bid);
        emit(bid, 1);
      }
    };
  },
  dbIvm: (input) =>
    innerJoin(
      input<Bid>('bid').pipe(map((bid): [number, Bid] => [pack(startOf(bid.ts, SIZE), bid.price), bid])),
      input<Bid>('bid').pipe(
        map((bid): [number, number] => [startOf(bid.ts, SIZE), bid.price]),
        reduce(greatest),
        map(([start, price]): [number, number] => [pack(start, price), 1]),
      ),
    ).pipe(map(([, [bid]]) => bid)),
};

export const q8: Workload<{ id: number; name: string; window_start: number }, People | Auctions> = {
  sql: `${PERSON} ${AUCTION} CREATE MATERIALIZED VIEW result AS
    SELECT p.id, p.name, p.window_start
    FROM (SELECT id, name, window_start FROM person GROUP BY TUMBLE(ts, INTERVAL '10 seconds'), id, name) p
    JOIN (SELECT seller, window_start FROM auction GROUP BY TUMBLE(ts, INTERVAL '10 seconds'), seller) a
      ON p.id = a.seller AND p.window_start = a.window_start`,
  commits: events('person', 'auction'),
  columns: ['id', 'name', 'window_start'],
  digest: (row) => row.id + row.name.length + row.window_start,
  byHand(emit) {
    let start = 0;
    /** The window's new people who have not yet sold. */
    let waiting = new Map<number, string>();
    return ({ source, columns }) => {
      for (let n = 0; n < COMMIT_ROWS; n++) {
        if (source === 'person') {
          if (columns.ts[n] >= start + SIZE) [start, waiting] = [start + SIZE, new Map<number, string>()];
          waiting.set(columns.id[n], columns.name[n]);
          continue;
        }
        const id = columns.seller[n];
        const name = waiting.get(id);
        if (name === undefined) continue;
        waiting.delete(id);
        emit({ id, name, window_start: start }, 1);
      }
    };
  },
  dbIvm: (input) =>
    innerJoin(
      input<Person>('person').pipe(
        map(({ id, name, ts }): [number, string] => [pack(startOf(ts, SIZE), id), name]),
      ),
      input<Auction>('auction').pipe(
        map(({ seller, ts }): [number, number] => [pack(startOf(ts, SIZE), seller), 1]),
        reduce(present),
      ),
    ).pipe(map(([key, [name]]) => ({ id: idIn(key), name, window_start: windowIn(key) }))),
};
