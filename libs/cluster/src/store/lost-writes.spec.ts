import { afterEach, beforeEach, expect, it } from '@jest/globals';
import { describeRedis, startRedis, type RedisServer } from '../../../../test/redis-server.js';
import {
  checkpoint,
  entry,
  eventually,
  lease,
  renew,
  report,
  take,
  useStores,
} from '../../../../test/redis-store.js';
import type { Stream } from './store.js';

describeRedis('a store whose Redis restarts', () => {
  const rig = useStores();
  let redis: RedisServer;
  let streams: Stream[];

  beforeEach(async () => {
    redis = await startRedis();
    streams = [];
  });
  afterEach(() => redis.stop());

  async function join(durable: boolean): Promise<Stream> {
    const stream = (await rig.connect({ url: redis.url, durable })).stream('s');
    streams.push(stream);
    return stream;
  }
  async function restart(): Promise<void> {
    await redis.kill();
    await redis.start();
    for (const stream of streams) await eventually(() => stream.values());
  }
  const kinds = async (stream: Stream) => (await stream.read(0, 100)).map(({ kind }) => kind);
  const generationOf = async (stream: Stream) => (await stream.report(report())).generation;

  it('starts one generation and voids leases, but keeps all else, unless it is durable', async () => {
    const [stream, other] = [await join(false), await join(false)];
    const before = await stream.report(report({ claims: [take], pins: [{ name: 'g', id: 0, ttl: 30_000 }] }));
    const kept = entry({ lease, values: { job: 'at 1' } });
    await stream.append(kept);
    await checkpoint(stream, 'c', 1);
    await redis.client.save();
    await restart();

    expect(await stream.append(entry({ lease }))).toEqual({ outcome: 'lease lost' });
    expect(await stream.append(kept)).toEqual({ outcome: 'repeated', id: 1 });
    const after = await stream.report(report({ claims: [renew] }));
    expect(after).toMatchObject({ head: 2, verdicts: [{ state: 'denied' }], floor: { name: 'g' } });
    expect(after.generation).not.toBe(before.generation);
    expect(await generationOf(other)).toBe(after.generation);
    expect(await other.read(1, 5)).toMatchObject([
      { id: 2, kind: 'epoch', header: before.generation, generation: after.generation },
    ]);
    expect([await stream.values(), (await stream.checkpoints()).length]).toEqual([{ job: 'at 1' }, 1]);
  });

  it("voids the directory's leases too", async () => {
    const { directory } = await rig.connect({ url: redis.url });
    const before = await directory.report(report({ claims: [take] }));
    await directory.record(lease, 'at 1');
    await redis.client.save();
    await restart();
    expect(await eventually(() => directory.record(lease, 'at 2'))).toBe(false);
    const after = await directory.report(report({ claims: [take] }));
    expect(after.verdicts).toEqual([{ state: 'held', value: 'at 1' }]);
    expect(after.generation).not.toBe(before.generation);
  });

  it('carries on if it is durable and has kept everything', async () => {
    await redis.stop();
    redis = await startRedis({ durable: true });
    const [stream, reader] = [await join(true), await join(true)];
    const { generation } = await stream.report(report({ claims: [take] }));
    for (let id = 1; id <= 2; id++) {
      expect(await stream.append(entry({ lease }))).toMatchObject({ id, generation });
      await reader.read(0, 5);
      await restart();
    }
    expect([await generationOf(stream), await generationOf(reader)]).toEqual([generation, generation]);
    expect(await kinds(stream)).toEqual(['commits', 'commits']);
  });

  it('starts one generation if it was declared durable and clients have seen more than it kept', async () => {
    const [writer, reader, newcomer] = [await join(true), await join(true), await join(true)];
    const before = await generationOf(writer);
    await writer.append(entry());
    await redis.client.save();
    await writer.append(entry());
    await reader.read(0, 5);
    await restart();

    // The lost id is given again, and the reader reads on past it, before anyone with proof runs a script.
    for (const id of [2, 3]) expect(await newcomer.append(entry())).toMatchObject({ id, generation: before });
    await reader.read(2, 5);
    const after = await generationOf(reader);
    expect(after).not.toBe(before);
    expect([await generationOf(writer), await generationOf(newcomer)]).toEqual([after, after]);
    expect(await kinds(writer)).toEqual(['commits', 'commits', 'commits', 'epoch']);
  });

  it('does not go back to a generation whose end it has lost', async () => {
    const [stream, careful] = [await join(true), await join(false)];
    const first = await generationOf(stream);
    await redis.client.save();
    await restart();
    await generationOf(careful);
    const second = await generationOf(stream);
    await restart();
    expect(new Set([first, second, await generationOf(stream)]).size).toBe(3);
  });

  it('starts a generation if the head falls with no restart', async () => {
    const stream = await join(true);
    const before = await generationOf(stream);
    const keys = ['state', 'entries'].map((name) => `{${rig.prefix}:s}:${name}`);
    await stream.append(entry());
    for (const key of keys) await redis.client.copy(key, `${key}:backup`);
    await stream.append(entry());
    for (const key of keys) await redis.client.rename(`${key}:backup`, key);
    expect(await stream.append(entry())).toMatchObject({ id: 3 });
    expect((await stream.read(1, 1))[0]).toMatchObject({ kind: 'epoch', header: before });
  });

  it('makes the stream anew, once, if Redis has kept nothing', async () => {
    const [stream, newcomer] = [await join(true), await join(true)];
    const before = await generationOf(stream);
    await stream.append(entry());
    await restart();
    expect(await stream.append(entry())).toEqual({ outcome: 'stale' });
    const generation = await generationOf(newcomer);
    expect(generation).not.toBe(before);
    expect(await stream.report(report())).toMatchObject({ generation, head: 0 });
  });
});
