import { defineSource } from 'nestjs-ringside/core';

const columns = { symbol: 'text', price: 'double', qty: 'int', ts: 'timestamp' } as const;
export const trades = defineSource('trades', { columns });
export const lastTrades = defineSource('last_trades', { columns, key: ['symbol'] });
export const ticks = defineSource('ticks', {
  columns: { bid: 'double', ask: 'double', size: 'double', at: 'double' },
});

export interface Trade {
  readonly symbol: string;
  readonly price: number;
  readonly qty: number;
  readonly ts: number;
}

const SYMBOLS = Array.from({ length: 1000 }, (_, n) => `SYM${n}`);
const START = Date.UTC(2026, 0, 1);

// Made beforehand, so that making them is not what either side is timed on.
const POOL = Array.from({ length: 4096 }, (_, n) => {
  return { symbol: SYMBOLS[n % 1000], price: 100.25 + (n & 63), qty: 1 + (n & 15), ts: START + n };
});

export function trade(n: number): Trade {
  return POOL[n & 4095];
}

/** Reads every field, so that no side can leave one unbuilt. */
export function digest({ symbol, price, qty, ts }: Trade): number {
  return symbol.length + price + qty + (ts - START);
}

export function tradesChecksum(count: number): number {
  let sum = 0;
  for (let n = 0; n < count; n++) sum += digest(trade(n));
  return sum;
}
