import { COMMIT_ROWS, doubles, ints, texts, type Draw } from './workload.js';

export const SYMBOLS = Array.from({ length: 10_000 }, (_, n) => `SYM${n}`);

export type TradeColumns = { symbol: string[]; price: Float64Array; qty: Int32Array; ts: Float64Array };

/** A trade each millisecond. Prices are quarters, so that sums of them are exact in any order. */
export function tradeColumns(draw: Draw, symbols: number, commit: number): TradeColumns {
  return {
    symbol: texts(() => SYMBOLS[draw(symbols)]),
    price: doubles(() => 100 + draw(256) / 4),
    qty: ints(() => 1 + draw(16)),
    ts: doubles((n) => commit * COMMIT_ROWS + n),
  };
}

export const TRADE_COLUMNS = `symbol TEXT NOT NULL, price DOUBLE PRECISION NOT NULL, qty INT NOT NULL, ts TIMESTAMP NOT NULL`;
