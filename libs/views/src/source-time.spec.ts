import { chunkOf, fieldsOf, seeded, seeds } from '../../../test/plans.js';
import { DELETE, INSERT } from '../../data/src/index.js';
import { noteRows, ViewTime } from './source-time.js';

const fields = fieldsOf('timestamp?');

function follow(...eventTimes) {
  const sources = eventTimes.map((eventTime, n) => ({
    ...{ name: String(n), shape: { fields }, watermark: -Infinity, writtenAt: 0 },
    eventTime: { column: 0, latest: -Infinity, ...eventTime },
  }));
  const [clock, time] = [{ now: 0 }, new ViewTime(sources.map(({ name }) => name))];
  time.attach(clock, (name) => sources[name]);
  const write = (n, times, kinds?) =>
    noteRows(
      sources[n],
      chunkOf(
        fields,
        times.map((t) => [t]),
        kinds,
      ),
      0,
      times.length,
      clock.now,
    );
  return { clock, time, write };
}

describe('Source time', () => {
  it('trails the greatest time written, of the slowest source', () => {
    const { time, write } = follow({ delay: 5 }, { delay: 0 });
    const watermark = time.watermark([
      { source: '0', lag: 0 },
      { source: '1', lag: 10 },
    ]);
    write(0, [-50, -20, null, 900, -30], [INSERT, INSERT, INSERT, DELETE, INSERT]);
    expect(watermark()).toBe(-Infinity);
    write(1, [-40]);
    expect(watermark()).toBe(-50);
    write(1, [100]);
    write(0, [-99]);
    expect(watermark()).toBe(-25);
  });

  it('takes a source that has had no row to be idle, and takes a presumption back when one comes', () => {
    const { clock, time, write } = follow({ delay: 5, idleTimeout: 100 });
    const progress = [{ source: '0', lag: 0 }];
    const presumed = time.presumed(progress);
    clock.now = 1000;
    expect([presumed(), time.whenPresumed(progress, 0)]).toEqual([995, 1000]);
    write(0, [10]);
    clock.now = 1099;
    expect(presumed()).toBe(5);
    clock.now = 1100;
    expect(presumed()).toBe(1095);
    write(0, [20]);
    expect(presumed()).toBe(15);
  });

  it('names the first millisecond at which a time is presumed', () => {
    for (const seed of seeds(500)) {
      const random = seeded(seed);
      const { clock, time, write } = follow(
        ...[0, 1].map(() => ({ delay: random(50), idleTimeout: 1 + random(200) })),
      );
      const base = (clock.now = 1.7e12);
      const near = () => base - 300 + random(600_000) / 1000;
      for (const n of [0, 1]) write(n, [near()]);
      const progress = ['0', '1'].map((source) => ({ source, lag: random(30) }));
      const goal = near();
      const due = time.whenPresumed(progress, goal);
      const reached = (now) => ((clock.now = now), time.presumed(progress)() >= goal);
      expect([reached(due), due > base && reached(due - 1)]).toEqual([true, false]);
    }
  });
});
