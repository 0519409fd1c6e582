import { RingsideModule } from 'nestjs-ringside';
import type { Vector } from 'apache-arrow';
import { boot, eventually, expect } from '../rig.js';

const sql = `CREATE SOURCE trades (symbol TEXT, price DOUBLE PRECISION);
  CREATE VIEW ohlc_1min AS SELECT symbol, price AS open, price AS close FROM trades`;
const { app, ringside } = await boot({ imports: [RingsideModule.forRoot({ sql, workers: 0 })] });

const printed: unknown[] = [];
const console = { log: (rows: number, close: Vector | null) => printed.push([rows, ...close!]) };
async function read() {
  example('CREATE SINK');
}
const reading = read();
await eventually(() => expect(ringside.sink('ohlc_output').subscriberCount).toBe(1));
await ringside.source('trades').push({ symbol: 'ACME', price: 2.5 });
await app.close();
await reading;
expect(printed).toEqual([[1, 2.5]]);
