import { execFile } from 'node:child_process';
import { describe, expect, it } from '@jest/globals';
import { Checksum } from '../dist/soak/soak/checks/checksum.js';
import { Ledger } from '../dist/soak/soak/checks/ledger.js';
import { CheckedLog } from '../dist/soak/soak/checks/log.js';
import { MemoryHistory } from '../dist/soak/soak/checks/memory.js';
import { replicaOf } from '../dist/soak/soak/checks/replica.js';
import { parseFlags } from '../dist/soak/soak/flags.js';
import { Workload } from '../dist/soak/soak/workload.js';

const MIB = 2 ** 20;
const workload = new Workload({ seed: 1, scale: 1 });

function soak(args: string[], nodeFlags: string[] = []) {
  return new Promise<{ code; stdout; stderr }>((resolve) => {
    const command = [...nodeFlags, 'dist/soak/soak/main.js', ...args];
    execFile(process.execPath, command, { timeout: 280_000 }, (error, stdout, stderr) =>
      resolve({ code: error ? (error.code ?? error.signal) : 0, stdout, stderr }),
    );
  });
}

/** Every complaint of a replica that takes these, and is then compared. */
function complaints(terms, deliveries, expected) {
  const replica = replicaOf(terms, workload);
  return [...deliveries.map((each) => replica.take(each)), replica.differenceFrom(expected)].filter(Boolean);
}

describe('a run', () => {
  it('has every kind of fault, finds nothing wrong, and exits', async () => {
    const { code, stdout, stderr } = await soak(['--for', '1s', '--seed', '1', '--json']);
    expect(stdout || stderr).toMatch(/^\{/);
    const { problems, counts, memory, memoryJudged } = JSON.parse(stdout);
    expect([problems, code]).toEqual([[], 0]);
    expect(Math.min(...Object.values<number>(counts))).toBeGreaterThan(0);
    expect([memory.app.length, memory.clients.length, memoryJudged]).toEqual([4, 4, false]);
  }, 300_000);

  it('fails, and says where, when a source stores a wrong value', async () => {
    const { code, stdout } = await soak(['--seed', '1'], ['--import', './test/apps/soak-sabotage.js']);
    expect(stdout).toMatch(/FAILED:.*The snapshot of accounts: has \d+ rows with checksum/s);
    expect(code).toBe(1);
  }, 300_000);

  it('refuses flags that it does not understand', () => {
    expect(parseFlags(['--for', '1.5m', '--scale', '10', '--seed', '7'])).toEqual({
      plan: { seed: 7, scale: 10 },
      duration: 90_000,
      json: false,
    });
    expect(() => parseFlags(['--for', '20'])).toThrow('--for takes a time');
    expect(() => parseFlags(['--scale', '0'])).toThrow('--scale takes a whole number');
    expect(() => parseFlags(['--four', '1s'])).toThrow('--four');
  });
});

describe('the check of a stream', () => {
  const rows = (...ns) => ns.map((n) => ({ type: 'insert', sequence: n, row: workload.event(n) }));
  const lagged = (missed) => ({ type: 'lagged', missed });
  const [strict, lossy] = [false, true].map((lossy) => ({ topic: 'clicks', from: 0, lossy }));

  it('passes every row in order, and gaps that were told', () => {
    expect(complaints(strict, rows(1, 2, 3), { sequence: 3 })).toEqual([]);
    expect(complaints({ ...strict, lane: 1 }, rows(2, 10), { sequence: 17 })).toEqual([]);
    expect(complaints(lossy, [...rows(1), lagged(2), ...rows(4), lagged(1)], { sequence: 5 })).toEqual([]);
  });

  it.each([
    ['a gap', strict, rows(1, 3), 'got 3 after 1'],
    ['a missing start', strict, rows(2, 3), 'got 2 after 0'],
    ['a missing end', strict, rows(1, 2), 'stands at 2'],
    ['a repeat', strict, rows(1, 2, 2, 3), 'got 2 after 2'],
    ['a miscounted gap', lossy, [...rows(1), lagged(2), ...rows(3)], 'told of 2 missed'],
    ['a gap where none may be', strict, [...rows(1), lagged(1), ...rows(3)], 'loses none'],
    ['a reset where none may be', strict, [...rows(1), { type: 'reset' }, ...rows(3)], 'was reset'],
    ['a row that its filter leaves out', { ...strict, lane: 2 }, rows(2, 3), 'wrong row'],
    ['a spoilt value', strict, [{ ...rows(1)[0], row: { ...workload.event(1), note: '' } }], 'wrong row'],
  ])('finds %s', (_, terms, deliveries, complaint) => {
    expect(complaints(terms, deliveries, { sequence: 3 })[0]).toContain(complaint);
  });
});

describe('the check of a table', () => {
  const [a, b, newB] = [
    { id: 1, n: 1 },
    { id: 2, n: 2 },
    { id: 2, n: 3 },
  ];
  const terms = { topic: 'accounts', from: 5 };
  const expected = { sequence: 7, whole: Checksum.of([newB]) };
  const snapshot = [a, b].map((row) => ({ type: 'snapshot', row, sequence: 5 }));
  const update = { type: 'update', before: b, row: newB, sequence: 6 };
  const removal = { type: 'delete', row: a, sequence: 7 };

  it('passes a snapshot and its changes, also after a reset', () => {
    expect(complaints(terms, [...snapshot, update, removal], expected)).toEqual([]);
    expect(complaints(terms, [update, { type: 'reset' }, ...snapshot, update, removal], expected)).toEqual(
      [],
    );
  });

  it.each([
    ['a wrong value', [{ ...update, row: { id: 2, n: 4 } }, removal], 'checksum'],
    ['values in each other’s places', [{ ...update, row: { id: 3, n: 2 } }, removal], 'checksum'],
    ['a wrong old row', [{ ...update, before: a }, removal], 'checksum'],
    ['a lost change', [removal], 'got 7 after 5'],
  ])('finds %s', (_, changes, complaint) => {
    expect(complaints(terms, [...snapshot, ...changes], expected)[0]).toContain(complaint);
  });

  it('finds changes out of order behind a filter', () => {
    const [filtered, lanes] = [
      { ...terms, lane: 0 },
      { ...expected, lanes: [expected.whole] },
    ];
    expect(complaints(filtered, [...snapshot, update, removal], lanes)).toEqual([]);
    expect(complaints(filtered, [...snapshot, removal, update], lanes)).toEqual(['got 6 after 7']);
  });
});

describe('the check of memory', () => {
  const flat = { heap: 40 * MIB, external: 50 * MIB, rss: 300 * MIB, handles: 20 };
  const problemsOf = (usageAt: (n: number) => object) => {
    const history = new MemoryHistory();
    for (let n = 0; n < 2000; n++) history.add({ ...flat, ...usageAt(n) });
    return history.problems();
  };

  it('lets a warm-up and spikes pass', () => {
    expect(problemsOf((n) => ({ heap: Math.min(n, 400) * MIB, rss: n % 7 ? flat.rss : 1e10 }))).toEqual([]);
  });

  it.each([
    ['heap', 4096],
    ['external', 8192],
    ['rss', 128 * 1024],
    ['handles', 0.01],
  ])('finds %s growing by %d a round', (measure, leak) => {
    expect(problemsOf((n) => ({ [measure]: flat[measure] + n * leak }))).toEqual([
      expect.stringContaining(`${measure} grew by`),
    ]);
  });
});

it('takes a fault that never happened, and a line of the log that was not asked for, as problems', () => {
  const ledger = new Ledger();
  ledger.count('connections cut');
  expect(ledger.absent()).toContain('view threads killed');
  expect(ledger.absent()).not.toContain('connections cut');

  const log = new CheckedLog(ledger);
  log.expect(/exited/);
  expect(log.outstanding).toHaveLength(1);
  for (const line of ['One exited', 'Another exited']) log.error(line);
  log.warn('Odd');
  expect([log.outstanding, ledger.problems]).toEqual([
    [],
    ['The app logged: Another exited', 'The app logged: Odd'],
  ]);
});
