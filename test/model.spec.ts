import assert from 'node:assert';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, it } from '@jest/globals';
import fc from 'fast-check';
import { defineSource } from 'nestjs-ringside';
import { ALL_EVENTS, bootSource, range } from './app.js';
import { ModelSubscriber, ModelTopic } from './reference-model.js';

const CAPACITY = 8;
const STRATEGIES = ['block', 'drop-oldest', 'drop-newest', 'disconnect', 'conflate', 'demand', { sample: 3 }];
const isOdd = (row) => row.v % 2 === 1;
const FILTERS = [
  [{}, () => true],
  [{ where: 'v >= $1 AND k < 9', params: [2] }, (row) => row.v >= 2 && row.k < 9],
  [{ where: { k: 1 } }, (row) => row.k === 1],
  [{ where: 'v IN (0, 3) AND k <> 2' }, (row) => [0, 3].includes(row.v) && row.k !== 2],
  [{ where: isOdd }, isOdd],
];

/** A real subscription beside its model. Whatever it is given is checked on the spot. */
class Client {
  failure;
  ended;
  stalls = false;
  resumeCall;
  lastPosition;
  snapshotRows = 0;

  constructor(
    readonly world,
    readonly choice,
    from,
    start: number,
    withSnapshot: boolean,
  ) {
    const { style, strategy, bufferSize, filter, batch, byOnError } = choice;
    const [where, matches] = FILTERS[filter];
    const { subs, registry, topic, definition } = world;
    this.model = new ModelSubscriber(
      topic,
      strategy,
      bufferSize,
      matches,
      start,
      withSnapshot,
      typeof from === 'object',
    );
    const events = ALL_EVENTS.filter((type) => !(type === 'lagged' && byOnError && strategy !== 'demand'));
    const options = {
      ...where,
      from,
      events,
      backpressure: strategy,
      bufferSize,
      batch,
      onError: this.onError,
    };
    if (style === 'channel') subs.subscribe(definition, options);
    else if (style === 'observable')
      subs.observe(definition, options).subscribe({ next: this.receive, error() {} });
    else
      subs.onChange(definition, this.call, {
        ...options,
        ...(style === 'job' && { retry: { attempts: 2 } }),
      });
    this.real = registry.list().at(-1);
  }

  /** Whether it would take an event now. */
  get free() {
    return !this.resumeCall && !this.model.paused && this.model.credit > 0 && !this.model.disconnected;
  }

  receive = (item) => {
    try {
      for (const event of this.choice.batch ? item : [item]) {
        if (this.model.disconnected && event.type === 'lagged') continue;
        assert(!this.model.disconnected, 'it should have been disconnected');
        this.model.accept(event);
        if (event.type === 'snapshot') this.snapshotRows++;
        if (event.position) this.lastPosition = event.position;
      }
    } catch (error) {
      this.failure ??= error;
    }
  };

  call = (item) => {
    this.receive(item);
    return this.stalls ? new Promise((resolve) => (this.resumeCall = resolve)) : undefined;
  };

  onError = (error) => {
    if (error.code !== 'LAGGED') return void (this.ended = error);
    const event = { type: 'lagged', missed: error.details.missed };
    this.receive(event);
  };

  /** delivered + filtered + folded + missed + waiting = written, by the real metrics and by the model's. */
  checkLedger() {
    const { model, real, world } = this;
    const { delivered, filtered, folded, dropped, lag } = real.metrics();
    const { counts } = model;
    const written = world.topic.changes.length - model.start;
    expect([delivered - this.snapshotRows, filtered]).toEqual([counts.delivered, counts.filtered]);
    if (model.snapshot) return;
    expect(counts.delivered + filtered + folded + dropped + lag).toBe(written);
    expect(
      counts.delivered + counts.filtered + counts.folded + counts.missed + model.unreported + model.waiting,
    ).toBe(written);
    if (!model.done) return;
    expect([folded, dropped, lag]).toEqual([counts.folded, counts.missed, 0]);
    if (model.replica)
      expect(new Set(model.replica.values())).toEqual(new Set(world.topic.rows.filter(model.matches)));
  }
}

async function comeToRest(world) {
  const resting = (client) =>
    client.failure ||
    (client.model.disconnected
      ? client.ended
      : client.choice.style === 'channel' || !client.free || client.model.done);
  for (let quiet = 0, deadline = Date.now() + 20_000; quiet < 3;) {
    assert(Date.now() < deadline, 'a subscriber was not given all that waits for it');
    await nextTurn();
    quiet = world.clients.every(resting) ? quiet + 1 : 0;
  }
  for (const { failure, ended, model } of world.clients) {
    if (failure) throw failure;
    expect(ended?.code).toBe(model.disconnected ? 'DISCONNECTED' : undefined);
    if (!ended) continue;
    expect(ended.details.missed).toBeGreaterThan(model.bufferSize);
    expect(ended.details.missed).toBeLessThanOrEqual(model.waiting + (model.snapshot?.rows.length ?? 0));
    world.tally.disconnected++;
  }
  for (const { choice, free, model } of world.clients) if (free && choice.style !== 'channel') model.looked();
  world.clients = world.clients.filter(({ ended }) => !ended);
}

function commit(world, rows, deletes = false) {
  const { source, topic, clients } = world;
  if (clients.some(({ model }) => model.full)) {
    world.tally.refused++;
    return expect(source.tryPush(rows[0])).toBe(false);
  }
  const changes = rows.flatMap((row) => topic.write(row, deletes) ?? []);
  if (rows.length === 1 && !deletes) expect(source.tryPush(rows[0])).toBe(true);
  else void source[deletes ? 'delete' : 'push'](rows);
  expect(world.ringside.metrics().topics[0].sequence).toBe(topic.changes.length);
  for (const { model } of clients) model.write(changes);
}

function leave(world, client) {
  client.checkLedger();
  for (const name of ['folded', 'missed', 'filtered', 'delivered'])
    world.tally[name] += client.model.counts[name];
  client.real.cancel();
  world.clients.splice(world.clients.indexOf(client), 1);
}

const command = (name, arbitrary, run) =>
  arbitrary.map((input) => ({
    check: (world) => !world.closed,
    async run(world) {
      await run(world, input);
      if (!world.closed) await comeToRest(world);
    },
    toString: () => `${name}(${JSON.stringify(input)})`,
  }));
const onClient = (name, arbitrary, run) =>
  command(name, fc.tuple(fc.nat(5), arbitrary), (world, [n, input]) => {
    const client = world.clients[n % world.clients.length];
    return client && run(client, input, world);
  });

const row = fc.record({ k: fc.nat(4), v: fc.nat(3) }).map((each) => ({ ...each }));
const none = fc.constant(0);
const write = command(
  'write',
  fc.array(fc.tuple(fc.array(row, { minLength: 1, maxLength: 4 }), fc.nat(5)), { maxLength: 4 }),
  (world, commits) => {
    for (const [rows, how] of commits) {
      const { topic, source, clients } = world;
      commit(world, rows, how === 0 && topic.keyed);
      if (how !== 1 || clients.some(({ model }) => model.full)) continue;
      void source.advanceWatermark((topic.watermark = topic.changes.length));
    }
  },
);

const subscribe = (strategy) =>
  command(
    'subscribe',
    fc.record({
      strategy: fc.oneof(fc.constant(strategy), fc.constant(strategy), fc.constantFrom(...STRATEGIES)),
      style: fc.constantFrom('channel', 'callback', 'job', 'observable'),
      from: fc.constantFrom('now', 'snapshot', 'earliest'),
      bufferSize: fc.constantFrom(1, 3, CAPACITY, 20),
      filter: fc.nat(FILTERS.length - 1),
      batch: fc.constantFrom(false, false, { maxSize: 3 }),
      byOnError: fc.boolean(),
    }),
    (world, choice) => {
      const { length } = world.topic.changes;
      const start = choice.from === 'earliest' ? Math.max(0, length - CAPACITY) : length;
      // Within a batch, `onError` hears of a gap before the subscriber gets the changes that came ahead of it.
      const checkable = { ...choice, byOnError: choice.byOnError && !choice.batch };
      world.clients.push(new Client(world, checkable, choice.from, start, choice.from === 'snapshot'));
    },
  );

const read = onClient('read', fc.constantFrom(1, 2, 50), (client, count) => {
  if (client.choice.style !== 'channel') return;
  for (let n = 0; n < count; n++) {
    const item = client.real.poll();
    if (!item && client.free) client.model.looked();
    if (!item)
      return assert(
        client.failure || !client.free || client.model.done,
        'something waits, but poll() gave nothing',
      );
    client.receive(item);
  }
});

const OTHERS = [
  write,
  write,
  write,
  read,
  read,
  // Enough to make the log let go of what filtered subscribers still wait for.
  command('flood', fc.nat(9), (world, n) => {
    if (n === 0 && world.floods++ < 2)
      commit(
        world,
        range(9000).map((at) => ({ k: 9, v: 4 + 2 * (at % 2) })),
      );
  }),
  onClient('pause', fc.boolean(), ({ real, model }, paused) => {
    real[paused ? 'pause' : 'resume']();
    model.setPaused(paused);
  }),
  onClient('stall', fc.boolean(), (client, stalls) => {
    client.stalls = stalls;
    client.resumeCall?.();
    client.resumeCall = undefined;
  }),
  onClient('request', fc.constantFrom(1, 3, 50), ({ real, model }, count) => {
    if (model.strategy !== 'demand') return;
    real.request(count);
    model.credit += count;
  }),
  onClient('metrics', none, (client) => client.checkLedger()),
  onClient('cancel', fc.nat(2), (client, n, world) => n === 0 && leave(world, client)),
  onClient('reconnect', fc.boolean(), (client, byChange, world) => {
    const { model, real, choice, lastPosition } = client;
    const byOwn = !(byChange && lastPosition) && !client.resumeCall;
    const position = byOwn || !lastPosition ? real.position : lastPosition;
    const sequence = Number(position.split(':').pop());
    const { length } = world.topic.changes;
    if (byOwn && !model.snapshot) {
      const next = model.queue.find((entry) => entry.sequence)?.sequence ?? length + 1;
      expect([sequence >= model.lastSequence, sequence < next]).toEqual([true, true]);
    }
    leave(world, client);
    const held = sequence >= length - CAPACITY;
    world.tally[held ? 'resumed' : 'reset']++;
    world.clients.push(new Client(world, choice, { position }, held ? sequence : length, !held));
  }),
  command('close', fc.nat(9), (world, n) => n === 0 && close(world)),
];

async function close(world) {
  world.closed = true;
  for (const client of world.clients) client.checkLedger();
  await world.app.close();
  for (const { model, ended, failure, resumeCall, real, free, choice } of world.clients) {
    if (failure) throw failure;
    const owed = model.waiting + model.unreported + (model.snapshot?.rows.length ?? 0);
    expect(real.state).toBe('cancelled');
    if (owed > 0 || resumeCall) expect(ended.code).toBe('UNDELIVERED');
    expect(ended?.details.undelivered ?? 0).toBe(owed);
    if (free && choice.style !== 'channel' && model.strategy !== 'demand' && model.start === 0)
      expect(model.lastWatermark).toBe(world.topic.watermark);
  }
}

it.each(STRATEGIES.flatMap((strategy) => [true, false].map((keyed) => [strategy, keyed])))(
  'holds %j to the reference model, beside other strategies (keyed: %s)',
  async (strategy, keyed) => {
    const definition = defineSource('model', { columns: { k: 'int', v: 'int' }, key: keyed ? ['k'] : [] });
    const tally = {
      delivered: 0,
      filtered: 0,
      folded: 0,
      missed: 0,
      refused: 0,
      disconnected: 0,
      resumed: 0,
      reset: 0,
    };
    const commands = fc.commands([subscribe(strategy), subscribe(strategy), ...OTHERS], {
      maxCommands: 90,
      size: 'max',
    });
    await fc.assert(
      fc.asyncProperty(commands, async (steps) => {
        const made = await bootSource(definition, { capacity: CAPACITY, shutdownTimeout: 5 });
        const world = {
          ...made,
          definition,
          tally,
          topic: new ModelTopic(keyed, CAPACITY),
          clients: [],
          floods: 0,
        };
        try {
          await fc.asyncModelRun(() => ({ model: world, real: world }), steps);
          if (!world.closed) await close(world);
        } finally {
          await made.app.close();
        }
        expect(made.logs).toEqual([]);
      }),
      {
        seed: Number(process.env.MODEL_SEED ?? 3),
        numRuns: Number(process.env.MODEL_RUNS ?? 60),
      },
    );
    // The runs did reach each of these.
    expect(Object.keys(tally).filter((name) => tally[name] === 0)).toEqual(keyed ? [] : ['folded']);
  },
  600_000,
);
