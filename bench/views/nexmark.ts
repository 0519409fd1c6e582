// The Nexmark queries that have no windows.
import { filter, map, reduce } from '@tanstack/db-ivm';
import { AUCTION, BID, events, PERSON } from './auctions.js';
import type { Auction, Auctions, Bid, Bids, People, Person } from './auctions.js';
import { innerJoin } from './inner-join.js';
import { greatest, mean } from './reducers.js';
import { COMMIT_ROWS, type Workload } from './workload.js';

export const q1: Workload<Bid, Bids> = {
  sql: `${BID} CREATE MATERIALIZED VIEW result AS SELECT auction, bidder, 0.908 * price AS price, ts FROM bid`,
  commits: events('bid'),
  columns: ['auction', 'bidder', 'price', 'ts'],
  digest: (row) => row.auction + row.bidder + Math.floor(row.price) + row.ts,
  byHand:
    (emit) =>
    ({ columns: { auction, bidder, price, ts } }) => {
      for (let n = 0; n < COMMIT_ROWS; n++)
        emit({ auction: auction[n], bidder: bidder[n], price: 0.908 * price[n], ts: ts[n] }, 1);
    },
  dbIvm: (input) =>
    input<Bid>('bid').pipe(
      map(({ auction, bidder, price, ts }) => ({ auction, bidder, price: 0.908 * price, ts })),
    ),
};

export const q2: Workload<Pick<Bid, 'auction' | 'price'>, Bids> = {
  sql: `${BID} CREATE MATERIALIZED VIEW result AS SELECT auction, price FROM bid WHERE auction % 123 = 0`,
  commits: events('bid'),
  columns: ['auction', 'price'],
  digest: (row) => row.auction + row.price,
  byHand:
    (emit) =>
    ({ columns: { auction, price } }) => {
      for (let n = 0; n < COMMIT_ROWS; n++)
        if (auction[n] % 123 === 0) emit({ auction: auction[n], price: price[n] }, 1);
    },
  dbIvm: (input) =>
    input<Bid>('bid').pipe(
      filter((bid) => bid.auction % 123 === 0),
      map(({ auction, price }) => ({ auction, price })),
    ),
};

type Seller = Pick<Person, 'name' | 'city' | 'state'>;
const isLocal = (state: string): boolean => state === 'OR' || state === 'ID' || state === 'CA';

export const q3: Workload<Seller & { id: number }, People | Auctions> = {
  sql: `${PERSON} ${AUCTION} CREATE MATERIALIZED VIEW result AS
    SELECT p.name, p.city, p.state, a.id FROM auction a JOIN person p ON a.seller = p.id
    WHERE a.category = 10 AND p.state IN ('OR', 'ID', 'CA')`,
  commits: events('person', 'auction'),
  columns: ['name', 'city', 'state', 'id'],
  digest: (row) => row.name.length + row.city.length + row.state.length + row.id,
  byHand(emit) {
    const sellers = new Map<number, Seller>();
    return ({ source, columns }) => {
      for (let n = 0; n < COMMIT_ROWS; n++) {
        if (source === 'person') {
          const state = columns.state[n];
          if (isLocal(state))
            sellers.set(columns.id[n], { name: columns.name[n], city: columns.city[n], state });
        } else if (columns.category[n] === 10) {
          const seller = sellers.get(columns.seller[n]);
          if (seller)
            emit({ name: seller.name, city: seller.city, state: seller.state, id: columns.id[n] }, 1);
        }
      }
    };
  },
  dbIvm: (input) =>
    innerJoin(
      input<Auction>('auction').pipe(
        filter((auction) => auction.category === 10),
        map((auction): [number, number] => [auction.seller, auction.id]),
      ),
      input<Person>('person').pipe(
        filter((person) => isLocal(person.state)),
        map((person): [number, Person] => [person.id, person]),
      ),
    ).pipe(map(([, [id, { name, city, state }]]) => ({ name, city, state, id }))),
};

export const q4: Workload<{ category: number; average: number }, Auctions | Bids> = {
  sql: `${AUCTION} ${BID} CREATE MATERIALIZED VIEW result AS
    SELECT category, avg(final) AS average FROM (
      SELECT a.category, max(b.price) AS final FROM auction a JOIN bid b ON a.id = b.auction
      WHERE b.ts BETWEEN a.ts AND a.expires GROUP BY a.id, a.category
    ) finals GROUP BY category`,
  commits: events('auction', 'bid'),
  digest: (row) => row.category + Math.floor(row.average),
  byHand(emit) {
    const totals = Array.from({ length: 15 }, () => ({ sum: 0, count: 0, shown: 0 }));
    const auctions = new Map<number, { category: number; ts: number; expires: number; final: number }>();
    return ({ source, columns }) => {
      for (let n = 0; n < COMMIT_ROWS; n++) {
        const ts = columns.ts[n];
        if (source === 'auction') {
          auctions.set(columns.id[n], {
            category: columns.category[n],
            ts,
            expires: columns.expires[n],
            final: 0,
          });
          continue;
        }
        const auction = auctions.get(columns.auction[n]);
        if (!auction || ts < auction.ts || ts > auction.expires || columns.price[n] <= auction.final)
          continue;
        const total = totals[auction.category];
        if (auction.final === 0) total.count++;
        total.sum += columns.price[n] - auction.final;
        auction.final = columns.price[n];
      }
      for (const [category, total] of totals.entries()) {
        if (total.count === 0 || total.sum / total.count === total.shown) continue;
        if (total.shown > 0) emit({ category, average: total.shown }, -1);
        emit({ category, average: (total.shown = total.sum / total.count) }, 1);
      }
    };
  },
  // Keys are packed into numbers, which it need not hash.
  dbIvm: (input) =>
    innerJoin(
      input<Auction>('auction').pipe(map((auction): [number, Auction] => [auction.id, auction])),
      input<Bid>('bid').pipe(map((bid): [number, Bid] => [bid.auction, bid])),
    ).pipe(
      filter(([, [auction, bid]]) => bid.ts >= auction.ts && bid.ts <= auction.expires),
      map(([id, [auction, bid]]): [number, number] => [id * 16 + auction.category, bid.price]),
      reduce(greatest),
      map(([key, final]): [number, number] => [key % 16, final]),
      reduce(mean),
      map(([category, average]) => ({ category, average })),
    ),
};
