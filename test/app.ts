import { setTimeout as sleep } from 'node:timers/promises';
import { afterEach } from '@jest/globals';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import {
  Ringside,
  RingsideModule,
  SubscriptionRegistry,
  SubscriptionService,
  workerSource,
} from 'nestjs-ringside';

const apps = [];
afterEach(async () => {
  for (const app of apps.splice(0)) await app.close();
});

export function moduleOf(metadata) {
  @Module(metadata)
  class TestModule {}
  return TestModule;
}

/** Makes an app that is closed after the test, and keeps what it logs. */
export async function create(options, metadata: Record<string, unknown[]> = {}, kind = 'create', extra = {}) {
  const logs: string[] = [];
  const lagWarnings: string[] = [];
  const keep = (...parts) =>
    (/changes behind\. Past/.test(parts[0]) ? lagWarnings : logs).push(
      parts.map((part) => part?.stack ?? part).join('\n'),
    );
  const imports = [...(options ? [RingsideModule.forRoot(options)] : []), ...(metadata.imports ?? [])];
  const app = await NestFactory[kind](moduleOf({ ...metadata, imports }), {
    logger: { log() {}, warn: keep, error: keep },
    abortOnError: false,
    ...extra,
  });
  apps.push(app);
  const [ringside, subs, registry] = [Ringside, SubscriptionService, SubscriptionRegistry].map((token) =>
    app.get(token),
  );
  return { app, logs, lagWarnings, ringside, subs, registry };
}

export async function boot(options, metadata?) {
  const made = await create(options, metadata);
  await made.app.init();
  return made;
}

/** Makes an app with one source, and starts it only once `before` has subscribed. */
export async function bootSource(source, options = {}, before = (made) => void made) {
  const made = await create({ sources: [source], ...options });
  before(made);
  await made.app.init();
  return { ...made, source: made.ringside.source(source) };
}

/** A worker source that runs one of the functions in workers/scripts.js, once. */
export function script(sources, run: string, data = {}) {
  return workerSource(sources, {
    module: new URL('./workers/scripts.js', import.meta.url),
    data: { run, ...data },
    restart: false,
  });
}

export async function until(condition: () => unknown) {
  for (const deadline = Date.now() + 40_000; !condition(); await sleep(2)) {
    if (Date.now() > deadline) throw new Error(`Gave up waiting for ${condition}`);
  }
}

/** Waits until every connector has ended, and what they wrote has been delivered. */
export async function finished(ringside) {
  await until(() =>
    ringside.status().connectors.every(({ state }) => state === 'stopped' || state === 'error'),
  );
  await ringside.settled();
}

export function collect(subs, topic, options = {}) {
  const events = [];
  subs.onChange(topic, (event) => void events.push(event), options);
  return events;
}

export function drain(channel) {
  const events = [];
  for (let event; (event = channel.poll());) events.push(event);
  return events;
}

export const range = (count: number, from = 0) => Array.from({ length: count }, (_, n) => from + n);
export const numbered = (count: number, from = 0) => range(count, from).map((n) => ({ n }));
export const ns = (events) => events.map((event) => event.row.n);
export const ALL_EVENTS = [
  'insert',
  'update',
  'delete',
  'snapshot',
  'watermark',
  'lagged',
  'reset',
  'ready',
] as const;
