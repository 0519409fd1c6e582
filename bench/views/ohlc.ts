import { TRADE_COLUMNS, tradeColumns, type TradeColumns } from './market.js';
import { COMMIT_ROWS, seeded, type Workload } from './workload.js';

type Prices = Record<'open' | 'high' | 'low' | 'close', number>;
type Candle = Prices & { symbol: string; window_start: number; vwap: number };
type OpenCandle = Prices & Record<'openedAt' | 'closedAt' | 'turnover' | 'volume', number>;

const MINUTE = 60_000;
const DELAY = 5000;
const { floor } = Math;

/** db-ivm has no watermarks, so it cannot close a window. */
export const ohlc: Workload<Candle, { source: string; columns: TradeColumns }> = {
  sql: `
    CREATE SOURCE trades (${TRADE_COLUMNS}, WATERMARK FOR ts AS ts - INTERVAL '5' SECOND);
    CREATE MATERIALIZED VIEW result AS
      SELECT symbol, window_start, first_value(price ORDER BY ts) AS open, max(price) AS high, min(price) AS low,
             last_value(price ORDER BY ts) AS close, sum(price * qty) / sum(qty) AS vwap
      FROM trades GROUP BY TUMBLE(ts, INTERVAL '1 minute'), symbol EMIT ON WINDOW CLOSE`,
  commits(count) {
    const draw = seeded(2);
    return Array.from({ length: count }, (_, n) => ({
      source: 'trades',
      columns: tradeColumns(draw, 1000, n),
    }));
  },
  columns: ['symbol', 'window_start', 'open', 'high', 'low', 'close', 'vwap'],
  digest: ({ symbol, window_start, open, high, low, close, vwap }) =>
    symbol.length + window_start + floor(open) + floor(high) + floor(low) + floor(close) + floor(vwap),
  byHand(emit) {
    const windows = new Map<number, Map<string, OpenCandle>>();
    let latest = -Infinity;
    return ({ columns }) => {
      const watermark = latest - DELAY;
      let start = NaN;
      let candles: Map<string, OpenCandle> | undefined;
      for (let n = 0; n < COMMIT_ROWS; n++) {
        const ts = columns.ts[n];
        const price = columns.price[n];
        if (!candles || ts < start || ts >= start + MINUTE) {
          const own = ts - (ts % MINUTE);
          if (own + MINUTE <= watermark) continue;
          candles = windows.get((start = own));
          if (!candles) windows.set(start, (candles = new Map<string, OpenCandle>()));
        }
        let candle = candles.get(columns.symbol[n]);
        if (!candle) {
          candle = {
            open: price,
            high: price,
            low: price,
            close: price,
            openedAt: ts,
            closedAt: ts,
            turnover: 0,
            volume: 0,
          };
          candles.set(columns.symbol[n], candle);
        }
        if (ts < candle.openedAt) {
          candle.openedAt = ts;
          candle.open = price;
        }
        if (ts >= candle.closedAt) {
          candle.closedAt = ts;
          candle.close = price;
        }
        if (price > candle.high) candle.high = price;
        if (price < candle.low) candle.low = price;
        candle.turnover += price * columns.qty[n];
        candle.volume += columns.qty[n];
        if (ts > latest) latest = ts;
      }
      for (const [window_start, closed] of windows) {
        if (window_start + MINUTE > latest - DELAY) continue;
        for (const [symbol, { open, high, low, close, turnover, volume }] of closed)
          emit({ symbol, window_start, open, high, low, close, vwap: turnover / volume }, 1);
        windows.delete(window_start);
      }
    };
  },
};
