import { setTimeout as sleep } from 'node:timers/promises';
import { afterEach } from '@jest/globals';
// From the build, since Jest cannot load the source of the module that finds ioredis.
import { openStore } from '../dist/esm/cluster/src/store/redis-store.js';
import type { StoreOptions } from '../libs/cluster/src/store/redis-store.js';
import type { Append, Report, Store, Stream } from '../libs/cluster/src/store/store.js';

let serial = 0;

export const bytes = (text: string) => Uint8Array.from(Buffer.from(text));

export function report(parts: Partial<Report> = {}): Report {
  const nothing = { claims: [], releases: [], pins: [], unpins: [], listings: [] };
  return { replica: 'a', ttl: 30_000, load: 0, ...nothing, ...parts };
}

/** An append that is no retry. */
export function entry(parts: Partial<Append> = {}): Append {
  return { producer: 'p', counter: ++serial, kind: 'commits', header: 'h', body: bytes('body'), ...parts };
}

export const lease = { name: 'job', token: 'first' };
export const take = { ...lease, held: false };
export const renew = { ...lease, held: true };

/** Stores a checkpoint of one section under `lease`. */
export async function checkpoint(
  stream: Stream,
  blob: string,
  from: number,
  to = from,
  replaces: string[] = [],
) {
  const [{ total, time }] = await stream.read(from - 1, 1);
  await stream.putSection(blob, 'rows', bytes(blob));
  return stream.publish(lease, { blob, from, to, total, time, size: blob.length }, replaces);
}

/** Tries until it does not throw. */
export async function eventually<T>(attempt: () => T | Promise<T>): Promise<T> {
  for (const deadline = Date.now() + 20_000; ; await sleep(10)) {
    try {
      return await attempt();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

/** Opens stores that are closed after each test. Those of one test share a prefix that no other test has. */
export function useStores() {
  const stores: Store[] = [];
  const rig = {
    prefix: `test${++serial}`,
    open(options: Partial<StoreOptions>): Store {
      const defaults = { prefix: rig.prefix, durable: false, commandTimeout: 10_000 };
      stores.push(openStore('redisStreams()', { ...defaults, ...options }));
      return stores[stores.length - 1];
    },
    async connect(options: Partial<StoreOptions>): Promise<Store> {
      const store = rig.open(options);
      await store.connect(20_000);
      return store;
    },
  };
  afterEach(async () => {
    await Promise.all(stores.splice(0).map((store) => store.close()));
    rig.prefix = `test${++serial}`;
  });
  return rig;
}
