import { Test } from '@nestjs/testing';
import { afterEach } from '@jest/globals';
import { OnChange, Ringside, SubscriptionRegistry, SubscriptionService } from 'nestjs-ringside';
import { RingsideTesting, RingsideTestingModule } from 'nestjs-ringside/testing';

const modules = [];
afterEach(async () => {
  for (const module of modules.splice(0)) await module.close();
});

/** Starts an app whose clock stands still. */
export async function bootTesting(options, providers = []) {
  const logs: string[] = [];
  const keep = (message) => void logs.push(message);
  const module = await Test.createTestingModule({
    imports: [RingsideTestingModule.forRoot(options)],
    providers,
  })
    .setLogger({ log() {}, warn: keep, error: keep })
    .compile();
  modules.push(module);
  await module.init();
  const [testing, ringside, subs, registry] = [
    RingsideTesting,
    Ringside,
    SubscriptionService,
    SubscriptionRegistry,
  ].map((token) => module.get(token));
  const source = testing.source([options.sources].flat()[0]);
  return { module, logs, testing, ringside, subs, registry, source, clock: testing.clock };
}

export const CALLED_STYLES = ['callback', '@OnChange'];
export const STYLES = ['channel', 'Observable', ...CALLED_STYLES];

/** Starts such an app with one subscription in the given style. `rest()` lets it take what it can. */
export async function bootSubscribed(style, topics, options, { call = () => undefined, ...settings } = {}) {
  const items = [];
  const errors = [];
  const receive = (item) => (items.push(item), call(item));
  const all = { onError: (error) => void errors.push(error), ...options };
  class Handler {
    @OnChange(topics, all)
    handle(item) {
      return receive(item);
    }
  }
  const sources = [topics].flat();
  const made = await bootTesting(
    { sources, shutdownTimeout: 50, ...settings },
    style === '@OnChange' ? [Handler] : [],
  );
  const { subs, registry, clock } = made;
  const thrown = [];
  if (style === 'callback') subs.onChange(topics, receive, all);
  if (style === 'Observable')
    subs.observe(topics, all).subscribe({ next: receive, error: (error) => thrown.push(error) });
  if (style === 'channel') {
    const channel = subs.subscribe(topics, all);
    (async () => {
      for await (const item of channel) await receive(item);
    })().catch((error) => thrown.push(error));
  }
  return { ...made, items, errors, thrown, subscription: registry.list()[0], rest: () => clock.advance(0) };
}
