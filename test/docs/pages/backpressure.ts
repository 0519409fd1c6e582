import { Injectable } from '@nestjs/common';
import { defineSource, OnChange, RingsideModule, type Change, type RowOf } from 'nestjs-ringside';
import { boot, expect } from '../rig.js';

const prices = defineSource('prices', { columns: { symbol: 'text', price: 'double' }, key: ['symbol'] });
const shown: unknown[] = [];
const display = { set: async (symbol: string, price: number) => void shown.push([symbol, price]) };

@Injectable()
class Ticker {
  _ = example('conflate');
}

const { ringside } = await boot({
  imports: [RingsideModule.forRoot({ sources: [prices] })],
  providers: [Ticker],
});
for (const price of [1, 2, 3]) ringside.source(prices).tryPush({ symbol: 'A', price });
await ringside.settled();
expect(shown).toEqual([['A', 3]]);
