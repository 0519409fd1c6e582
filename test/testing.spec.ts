import { expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { defineSource, InjectSource, OnChange, RingsideModule, workerSource } from 'nestjs-ringside';
import { RingsideTesting, RingsideTestingModule } from 'nestjs-ringside/testing';
import { moduleOf, ns, numbered } from './app.js';
import { bootTesting } from './styles.js';

const numbers = defineSource('numbers', { columns: { n: 'int' } });
const doubles = defineSource('doubles', { columns: { n: 'int' } });

@Injectable()
class Doubler {
  constructor(@InjectSource(doubles) readonly out) {}
  @OnChange(numbers)
  async double({ row }) {
    if (row.n < 0) throw new RangeError(`${row.n} is negative`);
    await this.out.push({ n: row.n * 2 });
  }
}

it('runs an app’s own modules without their connectors, and settles what handlers write in turn', async () => {
  const failing = { sources: [doubles], run: () => Promise.reject(new Error('no database')) };
  const connectors = [workerSource(numbers, { module: 'not-built.ts' }), failing];
  const app = moduleOf({
    imports: [
      RingsideModule.forRootAsync({ sources: [numbers, doubles], useFactory: () => ({ connectors }) }),
    ],
    providers: [Doubler],
  });
  const module = await Test.createTestingModule({ imports: [app, RingsideTestingModule] }).compile();
  await module.init();
  const testing = module.get(RingsideTesting);
  const changes = testing.collect(doubles, { where: 'n > 0' });
  await testing.source(numbers).push(numbered(3));
  await testing.settled();
  await module.close();
  expect(ns(changes)).toEqual([2, 4]);
});

it('keeps what the app sends to a connector', async () => {
  const connectors = [{ sources: [numbers], run() {} }];
  const { testing, ringside } = await bootTesting({ sources: [numbers], connectors });
  ringside.send(numbers, 'faster');
  expect([testing.messages(numbers), ringside.status().healthy]).toEqual([['faster'], true]);
});

it('rejects settled() with what handlers threw, once', async () => {
  const { source, ringside } = await bootTesting({ sources: [numbers, doubles] }, [Doubler]);
  await source.push({ n: -1 });
  await expect(ringside.settled()).rejects.toThrow(new RangeError('-1 is negative'));
  await ringside.settled();
  await source.push([{ n: -2 }, { n: -3 }]);
  await expect(ringside.settled()).rejects.toThrow('2 calls failed. The first: -2 is negative');
});

it('rejects settled() with what a predicate threw', async () => {
  const { source, testing } = await bootTesting({ sources: [numbers] });
  testing.collect(numbers, { where: (row) => row.missing.field });
  await source.push({ n: 1 });
  await expect(testing.settled()).rejects.toThrow(/reading 'field'/);
});

it('stamps commits with a clock that moves only when told', async () => {
  const { source, testing, clock } = await bootTesting({ sources: [numbers] });
  const changes = testing.collect(numbers);
  const start = clock.now();
  await source.push({ n: 0 });
  await Promise.all([clock.advance('1 hour'), clock.advance(5)]);
  await source.push({ n: 1 });
  await testing.settled();
  expect(changes.map(({ timestamp }) => timestamp - start)).toEqual([0, 3_600_005]);
  await expect(clock.advance(-1)).rejects.toThrow(/must be milliseconds or text/);
});
