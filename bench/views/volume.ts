import { groupBy, groupByOperators, map, reduce } from '@tanstack/db-ivm';
import { SYMBOLS, TRADE_COLUMNS, tradeColumns, type TradeColumns } from './market.js';
import {
  COMMIT_ROWS,
  cycled,
  scatteredIds,
  seeded,
  texts,
  type Emit,
  type RowIn,
  type Workload,
} from './workload.js';

export interface Volume {
  symbol: string;
  volume: number;
  trades: number;
}

type Trades = { source: string; columns: TradeColumns & { id?: Int32Array } };
interface Group extends Volume {
  shownVolume: number;
  shownTrades: number;
  touched: boolean;
}

export const VOLUME_QUERY =
  'SELECT symbol, sum(qty) AS volume, count(*) AS trades FROM trades GROUP BY symbol';
const KEYED_ROWS = 20_000;
const PACK = 2 ** 20;

function byHand(emit: Emit<Volume>): (commit: Trades) => void {
  const groups = new Map<string, Group>();
  const quantities = new Map<number, number>();
  return ({ columns: { id, symbol, qty } }) => {
    const touched: Group[] = [];
    for (let n = 0; n < COMMIT_ROWS; n++) {
      let group = groups.get(symbol[n]);
      if (!group) {
        group = { symbol: symbol[n], volume: 0, trades: 0, shownVolume: 0, shownTrades: 0, touched: false };
        groups.set(symbol[n], group);
      }
      const old = id && quantities.get(id[n]);
      if (id) quantities.set(id[n], qty[n]);
      if (old === undefined) group.trades++;
      group.volume += qty[n] - (old ?? 0);
      if (!group.touched) touched.push(group);
      group.touched = true;
    }
    for (const group of touched) {
      if (group.volume !== group.shownVolume || group.trades !== group.shownTrades) emit(group, 1);
      group.shownVolume = group.volume;
      group.shownTrades = group.trades;
      group.touched = false;
    }
  };
}

/** The same query in db-ivm's usual form. */
export const dbIvmGroupBy: Workload<Volume>['dbIvm'] = (input) =>
  input<RowIn<{ source: string; columns: TradeColumns }>>('trades').pipe(
    groupBy(({ symbol }) => ({ symbol }), {
      volume: groupByOperators.sum(({ qty }) => qty),
      trades: groupByOperators.count(),
    }),
    map(([, row]) => row),
  );

/** With `keyed`, each row amends one of `KEYED_ROWS` trades, and so retracts its old quantity. */
export function volume(symbols: number, keyed: boolean): Workload<Volume, Trades> {
  return {
    sql: `
      CREATE SOURCE trades (${keyed ? 'id INT PRIMARY KEY, ' : ''}${TRADE_COLUMNS});
      CREATE MATERIALIZED VIEW result AS ${VOLUME_QUERY}`,
    keyed,
    commits(count) {
      const draw = seeded(1);
      return cycled(count, 100, (commit): Trades => {
        const columns = tradeColumns(draw, symbols, commit);
        if (!keyed) return { source: 'trades', columns };
        const id = scatteredIds(commit, KEYED_ROWS);
        return {
          source: 'trades',
          columns: { id, ...columns, symbol: texts((n) => SYMBOLS[id[n] % symbols]) },
        };
      });
    },
    columns: ['symbol', 'volume', 'trades'],
    digest: (row) => row.symbol.length + row.volume + row.trades,
    byHand,
    // `reduce` is faster than its `groupBy`. Both totals share a number, since it compares results by identity.
    dbIvm: (input) =>
      input<RowIn<{ source: string; columns: TradeColumns }>>('trades').pipe(
        map((trade): [string, number] => [trade.symbol, trade.qty]),
        reduce((quantities: [number, number][]): [number, number][] => {
          let packed = 0;
          for (const [qty, times] of quantities) packed += (qty * PACK + 1) * times;
          return packed > 0 ? [[packed, 1]] : [];
        }),
        map(([symbol, packed]) => ({ symbol, volume: Math.floor(packed / PACK), trades: packed % PACK })),
      ),
  };
}
