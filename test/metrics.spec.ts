import { expect, it } from '@jest/globals';
import { DataPointType, MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import { defineSource, ReactionManager, RingsideMetricsExporter, SourceManager } from 'nestjs-ringside';
import { RemoteSubscriptions } from 'nestjs-ringside/gateway';
import { boot, numbered, range, until } from './app.js';

const ticks = defineSource('ticks', { columns: { n: 'int' }, key: ['n'] });

async function make(options = {}) {
  const providers = [RingsideMetricsExporter, RemoteSubscriptions];
  const made = await boot({ sources: [ticks], workers: 0, ...options }, { providers });
  const exporter = made.app.get(RingsideMetricsExporter);
  const scrape = () => {
    const lines = exporter
      .prometheus()
      .split('\n')
      .slice(0, -1)
      .filter((line) => !line.startsWith('#'));
    for (const line of lines)
      expect(line).toMatch(/^[a-z_]+(\{([a-z]+="([^"\\]|\\["\\n])*",?)+\})? [\d.e+-]+$/);
    const series = new Map(lines.map((line) => [line.replace(/ \S+$/, ''), Number(line.split(' ').at(-1))]));
    expect(series.size).toBe(lines.length);
    return Object.fromEntries(series);
  };
  const push = async (rows) => {
    await made.ringside.source(ticks).push(rows);
    await made.ringside.settled();
  };
  return { ...made, exporter, scrape, push };
}

class Reader extends MetricReader {
  async onForceFlush() {}
  async onShutdown() {}
}

it('gives Prometheus and OpenTelemetry the same series', async () => {
  const { app, exporter, scrape, push } = await make({
    sql: 'CREATE VIEW total AS SELECT count(*) AS n FROM ticks',
    reactions: [
      {
        name: 'picky',
        topics: ticks,
        handle: ({ row }) => (row.n === 0 ? Promise.reject(new Error('no')) : 0),
      },
    ],
  });
  const reader = new Reader();
  exporter.register(new MeterProvider({ readers: [reader] }).getMeter('ringside'));
  await push(numbered(3));
  const { resourceMetrics, errors } = await reader.collect();
  const collected = resourceMetrics.scopeMetrics[0].metrics.flatMap(
    ({ descriptor, dataPointType, dataPoints }) => {
      const suffix =
        dataPointType === DataPointType.SUM
          ? '_total'
          : ({ By: '_bytes', s: '_seconds' }[descriptor.unit] ?? '');
      return dataPoints.map(({ attributes, value }) => {
        const labels = Object.entries(attributes).map(([name, text]) => `${name}="${text}"`);
        return [
          `${descriptor.name.replaceAll('.', '_')}${suffix}${labels.length ? `{${labels}}` : ''}`,
          value,
        ];
      });
    },
  );
  expect([Object.fromEntries(collected), errors]).toEqual([scrape(), []]);
  expect(scrape()).toMatchObject({
    ringside_healthy: 1,
    'ringside_topic_changes_total{topic="ticks"}': 3,
    'ringside_topic_rows{topic="total"}': 1,
    'ringside_component_state{kind="view",name="total",state="running"}': 1,
    'ringside_component_state{kind="view",name="total",state="error"}': 0,
    'ringside_reaction_delivered_total{reaction="picky"}': 3,
    'ringside_reaction_failed_total{reaction="picky"}': 1,
  });
  await app.close();
});

it('stops reporting to a meter when told to, and when the app closes', async () => {
  const { app, exporter } = await make();
  const readers = [new Reader(), new Reader()];
  const [unregister] = readers.map((reader) =>
    exporter.register(new MeterProvider({ readers: [reader] }).getMeter('m')),
  );
  unregister();
  expect((await readers[0].collect()).resourceMetrics.scopeMetrics).toEqual([]);
  await app.close();
  expect((await readers[1].collect()).resourceMetrics.scopeMetrics).toEqual([]);
});

it('has no more series with 10,000 remote subscribers than with none', async () => {
  const { app, subs, scrape } = await make();
  const before = Object.keys(scrape());
  const streams = range(10_000).map(() => app.get(RemoteSubscriptions).subscribe(ticks, {}));
  for (const n of range(100)) subs.onChange(ticks, () => {}, { name: `user ${n}` });
  const after = scrape();
  expect([Object.keys(after), after['ringside_topic_subscribers{topic="ticks"}']]).toEqual([before, 10_100]);
  for (const stream of streams) void stream.return();
});

it('keeps its counts when a subscription leaves, and forgets a topic that is removed', async () => {
  const { app, subs, scrape, push } = await make();
  const [first] = range(2).map(() => subs.onChange(ticks, () => {}));
  await push(numbered(3));
  expect(scrape()['ringside_subscriptions_delivered_total{topic="ticks"}']).toBe(6);
  first.cancel();
  await push({ n: 9 });
  expect(scrape()['ringside_subscriptions_delivered_total{topic="ticks"}']).toBe(7);
  await app.get(SourceManager).remove(ticks);
  expect(Object.keys(scrape()).join()).not.toContain('ticks');
  await app.get(SourceManager).add(ticks);
  expect(scrape()['ringside_subscriptions_delivered_total{topic="ticks"}']).toBe(0);
});

it.each([{}, { where: { n: { gte: 0 } } }, { where: { n: 1 } }, { concurrency: 2 }, { batch: true }])(
  'counts a subscription with %j that begins and ends between two collections',
  async (options) => {
    const { subs, scrape, push } = await make();
    const quitter = subs.onChange(ticks, () => quitter.cancel(), options);
    const thrower = subs.onChange(ticks, () => Promise.reject(new Error('no')), { ...options, onError() {} });
    await push(numbered(3));
    thrower.cancel();
    expect(quitter.metrics().delivered * thrower.metrics().failed).toBeGreaterThan(0);
    expect(scrape()).toMatchObject({
      'ringside_subscriptions_delivered_total{topic="ticks"}':
        quitter.metrics().delivered + thrower.metrics().delivered,
      'ringside_subscriptions_failed_total{topic="ticks"}': thrower.metrics().failed,
    });
  },
);

it('shows the failures and the backlog of a reaction in error, and keeps its counts over a restart', async () => {
  let isDown = true;
  const handle = () => (isDown ? Promise.reject(new Error('no')) : undefined);
  const reaction = { name: 'r', topics: ticks, options: { onFailure: 'stop' }, restart: false, handle };
  const { app, ringside, scrape, push } = await make({ reactions: [reaction] });
  const figures = () =>
    ['lag', 'failed_total', 'dropped_total'].map(
      (name) => scrape()[`ringside_reaction_${name}{reaction="r"}`],
    );
  await push(numbered(3));
  await until(() => ringside.status().reactions[0].state === 'error');
  await push(numbered(2, 3));
  expect(figures()).toEqual([5, 1, 0]);
  isDown = false;
  await app.get(ReactionManager).start('r');
  await ringside.settled();
  expect(figures()).toEqual([0, 1, 0]);
  expect(scrape()['ringside_subscriptions_dropped_total{topic="ticks"}']).toBe(0);
});

it('escapes a label, and makes one series of connectors that share a name', async () => {
  const connector = { name: 'a "b"\\\n', sources: [ticks], run() {} };
  const { scrape } = await make({ connectors: [connector, { ...connector }] });
  expect(scrape()['ringside_connector_restarts_total{connector="a \\"b\\"\\\\\\n"}']).toBe(0);
});
