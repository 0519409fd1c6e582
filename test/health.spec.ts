import { expect, it } from '@jest/globals';
import { HealthCheckService, TerminusModule } from '@nestjs/terminus';
import { defineSource, RingsideError, RingsideHealthIndicator, SourceManager } from 'nestjs-ringside';
import { create, numbered, until } from './app.js';

const ticks = defineSource('ticks', { columns: { n: 'int' } });

async function make(options) {
  const metadata = {
    imports: [TerminusModule.forRoot({ logger: false })],
    providers: [RingsideHealthIndicator],
  };
  const made = await create({ sources: [ticks], ...options }, metadata);
  const indicator = made.app.get(RingsideHealthIndicator);
  const check = (form) =>
    made.app
      .get(HealthCheckService)
      .check([() => indicator[form]('live')])
      .then(
        ({ status }) => status,
        (error) => error.getResponse().error.live.problems,
      );
  return { ...made, indicator, check };
}

it('is healthy but not ready during the start and a bootstrap, and not ready once it closes', async () => {
  let finish;
  const bootstrap = [{ sources: [ticks], run: () => new Promise((resolve) => (finish = resolve)) }];
  const { app, check, indicator } = await make({ bootstrap });
  expect(await check('isReady')).toContainEqual({ kind: 'app', name: 'ringside', reason: 'starting' });
  await app.init();
  await until(() => finish);
  expect(await check('isHealthy')).toBe('ok');
  expect(await check('isReady')).toEqual([{ kind: 'source', name: 'ticks', reason: 'bootstrapping' }]);
  finish();
  await app.get(SourceManager).ready(ticks);
  expect(await check('isReady')).toBe('ok');
  await app.close();
  expect(indicator.isReady().ringside.problems).toEqual([
    { kind: 'app', name: 'ringside', reason: 'closing' },
  ]);
});

it('names what is in error without its message, and is up once that is stopped', async () => {
  const run = () => Promise.reject(new RingsideError('POSTGRES_FAILED', 'db.internal is down'));
  const { app, check, ringside } = await make({ connectors: [{ sources: [ticks], restart: false, run }] });
  await app.init();
  await until(() => !ringside.status().healthy);
  const problems = [{ kind: 'source', name: 'ticks', reason: 'error', code: 'POSTGRES_FAILED' }];
  expect([await check('isHealthy'), await check('isReady')]).toEqual([problems, problems]);
  await app.get(SourceManager).stop(ticks);
  expect(await check('isHealthy')).toBe('ok');
});

it('names a stalled source and its subscriber, until that catches up', async () => {
  const { app, check, ringside, subs } = await make({ capacity: 4, slowSubscriberTimeout: 20 });
  await app.init();
  const channel = subs.subscribe(ticks, { name: 'sleeper' });
  await ringside.source(ticks).push(numbered(4));
  await expect(ringside.source(ticks).push(numbered(4))).rejects.toThrow(/sleeper/);
  await until(() => !ringside.status().healthy);
  expect(await check('isHealthy')).toEqual([
    { kind: 'source', name: 'ticks', reason: 'stalled', stalledBy: 'sleeper' },
  ]);
  await channel.recvBatch(4);
  expect(await check('isHealthy')).toBe('ok');
});
