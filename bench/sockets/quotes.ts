import { defineSource, type RowOf } from 'nestjs-ringside/core';

export const KEYS = 100;

export const quotes = defineSource('quotes', {
  columns: { symbol: 'text', price: 'double', qty: 'int', ts: 'timestamp' },
  key: ['symbol'],
});

export type Quote = RowOf<typeof quotes>;

/** The stock gateway's messages, Ringside's in one of its formats, or Ringside's through `nestjs-ringside/client`. */
export type Protocol = 'stock' | 'arrays' | 'objects' | 'client';

/** Connect so many more clients, or answer with the checksum once each has had so many changes. */
export type Order = { readonly connect: number } | { readonly await: number };

const SYMBOLS = Array.from({ length: KEYS }, (_, n) => `SYM${n}`);

export function quote(n: number): Quote {
  return { symbol: SYMBOLS[n % KEYS], price: 100 + (n % 997) / 4, qty: n, ts: 1_700_000_000_000 + n };
}

/** The sum of `price + qty` over the first so many quotes. */
export function quotesChecksum(count: number): number {
  let sum = 0;
  for (let n = 0; n < count; n++) sum += quote(n).price + n;
  return sum;
}
