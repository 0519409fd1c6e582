import { defineSource, RingsideModule, SourceManager } from 'nestjs-ringside';
import { boot, eventually, expect, folderOf } from '../rig.js';

const airports = defineSource('airports', { columns: { code: 'text' }, key: ['code'] });
const flights = defineSource('flights', { columns: { origin: 'text', departed: 'timestamp' } });
const sales = defineSource('sales', { columns: { day: 'date' } });
const folder = folderOf({
  'airports.csv': 'Code,City\nSFO,San Francisco\n',
  'flights.jsonl': [0, 3]
    .map((second) => `{"origin":"SFO","departed":"2026-01-01T00:00:0${second}Z"}\n`)
    .join(''),
  'sales.csv': 'day\n01/02/2024\n',
});

const [root] = example('fileBootstrap(', {
  "'data/airports.csv'": `${folder}/airports.csv`,
  "'data/flights.jsonl'": `${folder}/flights.jsonl`,
});
const { app, subs } = await boot({ imports: [root] });
await eventually(async () => {
  expect((await subs.snapshot(airports)).rows).toEqual([{ code: 'SFO' }]);
  expect((await subs.snapshot(flights)).rows).toHaveLength(2);
});

const sources = app.get(SourceManager);
await sources.add(sales, { bootstrap: fileBootstrap(sales, { path: `${folder}/sales.csv` }) });
await expect(sources.ready(sales)).rejects.toThrow(
  block('is ambiguous', { 'sales.csv': `${folder}/sales.csv` }),
);
