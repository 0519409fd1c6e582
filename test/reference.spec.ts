// Holds the manual's reference pages to the code, and its links to what they point at.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { beforeEach, describe, expect, jest, test } from '@jest/globals';
import {
  defineSource,
  defineView,
  RingsideIngestModule,
  RingsideManagementModule,
  RingsideModule,
  workerSource,
} from 'nestjs-ringside';
import {
  fileSource,
  logReaction,
  mockSource,
  remoteBootstrap,
  webhookReaction,
} from 'nestjs-ringside/connectors';
import { RemoteSubscriptions, RingsideGateway, RingsideSse } from 'nestjs-ringside/gateway';
import { grpcReaction, grpcSource } from 'nestjs-ringside/grpc';
import { postgresSource } from 'nestjs-ringside/postgres';
import { redisSource, redisStreams } from 'nestjs-ringside/redis';
import { RingsideTesting, RingsideTestingModule } from 'nestjs-ringside/testing';
import { parseSettings } from '../dist/esm/cluster/src/options.js';
import { policyOf } from '../dist/esm/core/src/components/restart.js';
import { parseRoot } from '../dist/esm/core/src/module-options.js';
import { DEFAULT_SETTINGS } from '../dist/esm/core/src/settings.js';
import { WITH_RULES } from '../dist/esm/core/src/statements/with-options.js';
import { MAX_SCALE, MAX_WHOLE_DIGITS } from '../dist/esm/data/src/decimal.js';
import { MAX_COLUMNS, MAX_COMMIT_BYTES, MAX_NESTING, MAX_ROW_BYTES } from '../dist/esm/data/src/limits.js';
import { boot, bootSource, numbered } from './app.js';

const root = fileURLToPath(new URL('..', import.meta.url));
const read = (file) => readFileSync(join(root, file), 'utf8');
const prose = (file) => read(file).replace(/^ *```.*\n[^]*?^ *```$/gm, '');
const quoted = (text) => Array.from(text.matchAll(/`([^`]+)`/g), ([, word]) => word);
const sorted = (names) => [...new Set(names)].sort();

/** A page's sections, by the anchors that GitHub gives their headings. */
function sectionsOf(file) {
  const sections = new Map();
  for (const [, heading, text] of prose(file).matchAll(/^#+ (.*)\n((?:(?!#+ ).*\n)*)/gm)) {
    const anchor = heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N}_ -]/gu, '')
      .replaceAll(' ', '-');
    let unique = anchor;
    for (let n = 1; sections.has(unique); n++) unique = `${anchor}-${n}`;
    sections.set(unique, text);
  }
  return sections;
}

/** The cells of each row of the tables whose first heading matches. */
function rowsOf(text, heading = /./) {
  return (text.match(/(^\|.*\n)+/gm) ?? []).flatMap((table) => {
    const [head, , ...rows] = table
      .trim()
      .split('\n')
      .map((line) => line.split('|').map((cell) => cell.trim()))
      .map((cells) => cells.slice(1, -1));
    return heading.test(head[0]) ? rows : [];
  });
}

const section = (anchor) => sectionsOf('docs/options.md').get(anchor);
const namesIn = (text) => rowsOf(text, /^Option/).flatMap(([names]) => quoted(names));
const listed = (...anchors) => sorted(anchors.map(section).flatMap(namesIn));

const PROBE = 'noSuchOption';

/** The names among which `parseOptions` looks for an unknown option. None if the call takes no options there. */
async function namesTried(call, options) {
  const hasOwn = jest.spyOn(Object, 'hasOwn');
  try {
    await call(options);
    return [];
  } catch {
    return Object.keys(hasOwn.mock.calls.find(([, name]) => name === PROBE)?.[0] ?? {});
  } finally {
    hasOwn.mockRestore();
  }
}

/** Every option that a call accepts, with those inside another as `outer.inner`. */
async function accepted(call) {
  const names = [];
  for (const outer of await namesTried(call, { [PROBE]: 1 })) {
    const inner = await namesTried(call, { [outer]: { [PROBE]: 1 } });
    names.push(outer, ...inner.map((name) => `${outer}.${name}`));
  }
  expect(names).not.toEqual([]);
  return sorted(names);
}

const withOuter = (names) => sorted(names.flatMap((name) => [name, name.split('.')[0]]));
const numbers = defineSource('numbers', { columns: { n: 'int' } });

describe('docs/options.md lists exactly the options of', () => {
  const ofModule = [...listed('module', 'topic-settings'), ...listed('restarts').map((n) => `restart.${n}`)];

  test.each([
    ['forFeature', (options) => RingsideModule.forFeature(options), ofModule],
    ['forRoot', (options) => RingsideModule.forRoot(options), [...ofModule, ...listed('only-in-forroot')]],
    ['forRootAsync', (options) => RingsideModule.forRootAsync(options), listed('async-forms')],
    ['a topic', (numbers) => RingsideModule.forRoot({ topics: { numbers } }), listed('topic-settings')],
    ['defineSource', (options) => defineSource('s', options), listed('sources')],
    ['defineView', (options) => defineView('v', options), listed('views')],
  ])('%s', async (_, call, names) => {
    expect(withOuter(names)).toEqual(await accepted(call));
  });

  test('a subscription and a write', async () => {
    const { subs, source } = await bootSource(numbers);
    const subscribe = (options) => subs.onChange(numbers, () => {}, options);
    expect(withOuter(listed('subscribing'))).toEqual(await accepted(subscribe));
    expect(listed('writing')).toEqual(await accepted((options) => source.push({ n: 1 }, options)));
  });

  test('each CREATE statement', () => {
    const snakeCase = (name) => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
    expect(rowsOf(section('in-sql')).map(([statement, names]) => [statement, sorted(quoted(names))])).toEqual(
      Object.entries(WITH_RULES).map(([kind, rules]) => [
        `\`CREATE ${kind.toUpperCase()}\``,
        sorted(['buffer_size', ...Object.keys(rules).map(snakeCase)]),
      ]),
    );
  });
});

describe('the page to which docs/options.md refers', () => {
  const links = new Map(rowsOf(section('on-other-pages')).map(([of, link]) => [quoted(of)[0], link]));
  const ofSubscriptions = withOuter(listed('subscribing'));
  let booted;
  beforeEach(() => (booted = undefined));
  const running = () =>
    (booted ??= boot(
      { sources: [numbers], sql: 'CREATE SINK out FROM numbers' },
      { providers: [RemoteSubscriptions] },
    ));

  test.each([
    ['redisStreams()', redisStreams],
    ['ringside.sink()', async (options) => (await running()).ringside.sink('out', options)],
    ['workerSource()', (options) => workerSource(numbers, options)],
    ['postgresSource()', (options) => postgresSource(numbers, options)],
    ['redisSource()', (options) => redisSource(numbers, options), /^(redis|sentinel)\./],
    ['fileSource()', (options) => fileSource(numbers, options)],
    ['mockSource()', (options) => mockSource(numbers, options)],
    ['remoteBootstrap()', (options) => remoteBootstrap(numbers, options)],
    ['RingsideIngestModule', (options) => RingsideIngestModule.register(options)],
    ['grpcSource()', (options) => grpcSource(numbers, options)],
    ['logReaction()', (options) => logReaction(numbers, options)],
    ['webhookReaction()', (options) => webhookReaction(numbers, options)],
    ['grpcReaction()', (options) => grpcReaction(numbers, options)],
    ['RingsideGateway', (options) => new (class extends RingsideGateway {})(options)],
    ['@RingsideSse()', (options) => RingsideSse('events', numbers, options)],
    [
      'RemoteSubscriptions',
      async (options) =>
        (await running()).app.get(RemoteSubscriptions).subscribe(numbers, {}, options).return(),
    ],
    ['RingsideManagementModule', (options) => RingsideManagementModule.register(options)],
  ])('names every option of %s, and its table has no other', async (of, call, asInCluster = undefined) => {
    const [, page, anchor] = /\((.+?)(?:#(.+))?\)/.exec(links.get(of));
    const names = await accepted(call);
    const words = quoted(prose(`docs/${page}`)).flatMap((code) => code.split(/\W+/));
    // What is inside `restart` and a subscription's options is in the reference itself.
    const own = names.filter(
      (name) => !name.startsWith('restart.') && !ofSubscriptions.includes(name) && !asInCluster?.test(name),
    );
    expect(own.filter((name) => !words.includes(name.split('.').at(-1)))).toEqual([]);

    const text = anchor ? sectionsOf(`docs/${page}`).get(anchor) : prose(`docs/${page}`);
    const firstTable = /(^\| Option.*\n)(^\|.*\n)+/m.exec(text)?.[0] ?? '';
    expect(namesIn(firstTable).filter((name) => !names.includes(name.replace(/\(.*/, '')))).toEqual([]);
  });
});

describe('a stated default is the real one', () => {
  const UNITS = { ms: 1, s: 1000, hour: 3_600_000, day: 86_400_000, MiB: 2 ** 20, GiB: 2 ** 30 };

  function valueOf(cell) {
    const [, number, unit] = /^([\d,.]+)(?: (\w+))?$/.exec(cell) ?? [];
    if (number) return Number(number.replaceAll(',', '')) * (unit ? UNITS[unit] : 1);
    if (cell === 'no limit') return Infinity;
    return /^`.*`$/.test(cell) ? JSON.parse(cell.slice(1, -1).replaceAll("'", '"')) : undefined;
  }

  function defaultsIn(text, column = 2) {
    const entries = rowsOf(text, /^Option/).map((cells) => [quoted(cells[0])[0], valueOf(cells[column])]);
    return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
  }

  test('for topics, restarts and the root module', () => {
    const { dispatcher, shutdownTimeout } = parseRoot('forRoot', {});
    const profile = DEFAULT_SETTINGS.profile > 0;
    expect(defaultsIn(section('topic-settings'))).toEqual({ ...DEFAULT_SETTINGS, profile });
    expect(defaultsIn(section('restarts'))).toEqual(policyOf('A connector', undefined, undefined));
    expect(defaultsIn(section('only-in-forroot'))).toEqual({
      shutdownTimeout,
      ...Object.fromEntries(Object.entries(dispatcher).map(([name, value]) => [`dispatcher.${name}`, value])),
    });
  });

  test('for a cluster', () => {
    const url = 'redis://127.0.0.1';
    const stated = defaultsIn(sectionsOf('docs/deployment.md').get('options'), 1);
    expect({ ...stated, url, replace: [] }).toEqual(parseSettings({ url }));
  });

  test("for a watermark's delay and a batch's size", async () => {
    const { watermark } = defineSource('s', { columns: { at: 'timestamp' }, watermark: { column: 'at' } });
    expect(defaultsIn(section('sources'))['watermark.delay']).toBe(watermark.delay);

    const { subs, source } = await bootSource(numbers);
    const size = defaultsIn(section('subscribing'))['batch.maxSize'];
    await using channel = subs.subscribe(numbers, { batch: true });
    await source.push(numbered(size + 1));
    expect((await channel.recv()).length).toBe(size);
  });

  test("for a retry's backoff", async () => {
    const { app, subs, ringside } = await boot({ sources: [numbers] }, { imports: [RingsideTestingModule] });
    const { clock } = app.get(RingsideTesting);
    const calls = [];
    const failOnce = () => {
      if (calls.push(clock.now()) === 1) throw new Error('Not yet.');
    };
    subs.onChange(numbers, failOnce, { retry: { attempts: 2 } });
    await ringside.source(numbers).push({ n: 1 });
    await clock.advance('1 minute');
    expect(calls[1] - calls[0]).toBe(defaultsIn(section('subscribing'))['retry.backoff']);
  });
});

test.each([
  ['A row', `${MAX_ROW_BYTES / 2 ** 20} MiB`],
  ['A commit', `${MAX_COMMIT_BYTES / 2 ** 20} MiB`],
  ['The columns of a source', `${MAX_COLUMNS}`],
  ['The depth of a JSON value, or of a SQL expression', `${MAX_NESTING}`],
  ['The digits of a plain `numeric`', `${MAX_WHOLE_DIGITS} before the point, and ${MAX_SCALE} after it`],
])('docs/options.md states the real limit: %s', (what, limit) => {
  const stated = new Map(rowsOf(section('limits'))).get(what);
  expect(stated.replace(/,(?=\d)|, count.*/g, '')).toBe(limit);
});

test('docs/errors.md has a cause and advice for every error code, and for nothing else', () => {
  const codesOf = (file, type) => new RegExp(`type ${type} =([^;]+)`).exec(read(file))[1].match(/[A-Z_]+/g);
  const codes = sorted([
    ...codesOf('libs/data/src/errors.ts', 'ErrorCode'),
    ...codesOf('libs/client/src/protocol.ts', 'WireErrorCode'),
    ...readdirSync(join(root, 'libs/nest/src/ingest')).flatMap((name) =>
      Array.from(
        read(`libs/nest/src/ingest/${name}`).matchAll(/refusal\(\s*\d+,\s*'(\w+)'/g),
        ([, code]) => code,
      ),
    ),
  ]);
  const rows = rowsOf(prose('docs/errors.md'));
  expect(rows.map(([code]) => quoted(code)[0]).sort()).toEqual(codes);
  expect(rows.filter(([, cause, advice]) => !cause || !advice)).toEqual([]);
});

describe('the manual', () => {
  const pages = readdirSync(join(root, 'docs'))
    .filter((name) => name.endsWith('.md'))
    .map((name) => `docs/${name}`);

  const linksOf = (page) =>
    Array.from(prose(page).matchAll(/\]\((?!\w+:)([^)#]*)(?:#([^)]*))?\)/g), ([link, path, anchor]) => ({
      where: `${page}: ${link.slice(1)}`,
      file: path ? join(dirname(page), path) : page,
      anchor,
    }));

  test('has no link to a file or a heading that does not exist', () => {
    const broken = ['README.md', ...pages]
      .flatMap(linksOf)
      .filter(
        ({ file, anchor }) => !existsSync(join(root, file)) || (anchor && !sectionsOf(file).has(anchor)),
      );
    expect(broken.map(({ where }) => where)).toEqual([]);
  });

  test('has no page that the README leaves out', () => {
    const linked = linksOf('README.md').map(({ file }) => file);
    expect(pages.filter((page) => !linked.includes(page))).toEqual([]);
  });

  test('lists every entry point, and names each class, function and constant that they export', async () => {
    const { name, exports } = JSON.parse(read('package.json'));
    const entries = Object.keys(exports)
      .filter((path) => !/\.(proto|json)$/.test(path))
      .map((path) => name + path.slice(1));
    const stated = rowsOf(sectionsOf('docs/install.md').get('entry-points')).map(([cell]) => quoted(cell)[0]);
    expect(sorted(stated)).toEqual(sorted(entries));

    const words = new Set(pages.flatMap((page) => read(page).split(/\W+/)));
    for (const entry of entries)
      expect(Object.keys(await import(entry)).filter((each) => !words.has(each))).toEqual([]);
  });

  test('installs the package only from the tarball of this version, or from git', () => {
    const { name, version } = JSON.parse(read('package.json'));
    const named = ['README.md', ...pages]
      .flatMap((page) => read(page).match(/^npm install .*/gm) ?? [])
      .flatMap((command) => command.split(' ').filter((word) => word.includes(name)));
    expect(sorted(named)).toEqual([`path/to/${name}-${version}.tgz`]);
  });

  test('names no npm script that does not exist', () => {
    const { scripts } = JSON.parse(read('package.json'));
    const named = ['README.md', ...pages].flatMap((page) =>
      Array.from(read(page).matchAll(/npm run ([\w:]+)/g), ([, script]) => script),
    );
    expect(named.filter((script) => !(script in scripts))).toEqual([]);
  });
});
