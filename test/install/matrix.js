// Runs the README's example in new apps outside the checkout. It needs the npm registry and a POSIX system.
//   npm run test:install -- [--node <path>]... [--app <name>]... [--from pack|git]... [--keep]
import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { parseArgs } from 'node:util';
import { run } from './command.js';
import { APPS, newApp } from './new-app.js';

const root = resolve(import.meta.dirname, '../..');

const ORIGINS = {
  async pack(folder) {
    await run(root, ['npm', 'pack', '--pack-destination', folder]);
    const { name, version } = JSON.parse(await readFile(join(root, 'package.json'), 'utf8'));
    return join(folder, `${name}-${version}.tgz`);
  },
  git: async () => `git+${pathToFileURL(root)}#${(await run(root, ['git', 'rev-parse', 'HEAD'])).trim()}`,
};

const { values: options } = parseArgs({
  options: {
    node: { type: 'string', multiple: true, default: [process.execPath] },
    app: { type: 'string', multiple: true, default: Object.keys(APPS) },
    from: { type: 'string', multiple: true, default: Object.keys(ORIGINS) },
    keep: { type: 'boolean', default: false },
  },
});
for (const [flag, known] of Object.entries({ app: APPS, from: ORIGINS })) {
  const unknown = options[flag].find((name) => !Object.hasOwn(known, name));
  if (unknown !== undefined)
    throw new Error(`No --${flag} "${unknown}". Use ${Object.keys(known).join(', ')}.`);
}
const nodes = await Promise.all(
  options.node.map(async (given) => {
    const path = resolve(given);
    return { path, version: (await run(root, [path, '--version'])).trim() };
  }),
);

async function firstBlock(page, language) {
  const found = new RegExp(`^\`\`\`${language}\n([^]*?)^\`\`\`$`, 'm').exec(
    await readFile(join(root, page), 'utf8'),
  );
  assert.ok(found, `${page} has no ${language} block.`);
  return found[1];
}

/** Copies a file of ./app, which is an ES module, in the spelling of the app's module system. */
async function copy(file, destination, type) {
  const source = await readFile(join(import.meta.dirname, 'app', file), 'utf8');
  const commonJs = source.replace('./example.js', './example').replace('import.meta.dirname', '__dirname');
  await writeFile(destination, type === 'esm' ? source : commonJs);
}

const tally = { ok: 0, skipped: 0, FAILED: 0 };
function report(result, name, detail) {
  tally[result]++;
  console.log(`${result.padEnd(7)} ${name}${detail ? `: ${detail}` : ''}`);
}

/** `check` resolves with nothing, or with the reason why it cannot be made. */
async function onEachNode(name, check) {
  for (const { path, version } of nodes) {
    await check(path).then(
      (reason) => report(reason ? 'skipped' : 'ok', `${name}, Node ${version}`, reason),
      (error) => report('FAILED', `${name}, Node ${version}`, error.message),
    );
  }
}

/** Nothing else may be printed, such as a warning, and the process must exit by itself. */
const prints = (app, file, expected) => async (node) =>
  assert.match(await run(app, [node, file], node), expected);
const EXAMPLE = /^Revenue: 19\.99\nRevenue: 25\.00\nThread: \d+\n$/;

async function checkPlain(name, app, { type }) {
  await writeFile(join(app, 'src/example.ts'), await firstBlock('README.md', 'ts'));
  await copy('main.ts', join(app, 'src/main.ts'), type);
  await run(app, ['npm', 'run', 'build']);
  await onEachNode(`${name}, tsc`, prints(app, 'dist/main.js', EXAMPLE));

  await copy('example.test.ts', join(app, 'src/example.spec.ts'), type);
  await onEachNode(`${name}, ${type === 'esm' ? 'Vitest' : 'Jest'}`, async (node) => {
    const test = (file) => run(app, ['npm', 'test', '--', file], node);
    try {
      assert.match(await test('example.spec'), /Tests:? +2 passed/);
    } catch (error) {
      const own = await test('app.controller.spec').catch(({ message }) => message);
      if (!/Must use import to load ES Module.*@nestjs/.test(own)) throw error;
      return 'this Jest cannot load Nest itself, even in the spec that `nest new` wrote';
    }
  });
}

async function checkBundled(name, app, { cli, type }) {
  const bundler = cli === 11 ? 'webpack' : 'rspack';
  const main = 'dist/apps/shop/main.js';
  await run(app, ['npx', 'nest', 'generate', 'app', 'other']);
  await run(app, ['npm', 'run', 'build']);
  assert.match(
    await readFile(join(app, main), 'utf8'),
    /class Orders|Orders = class/,
    'The app was not bundled.',
  );
  await onEachNode(`${name}, ${bundler}`, prints(app, main, EXAMPLE));

  await copy('feed.ts', join(app, 'apps/shop/src/main.ts'), type);
  await copy('feed.worker.ts', join(app, 'apps/shop/src/feed.worker.ts'), type);
  await run(app, ['npm', 'run', 'build']);
  await onEachNode(`${name}, ${bundler} without the worker's entry is refused`, (node) =>
    assert.rejects(run(app, [node, main], node), /was not found[^]*docs\/install\.md/),
  );

  await writeFile(join(app, 'bundler.config.cjs'), await firstBlock('docs/install.md', 'js'));
  const flag = cli === 11 ? '--webpackPath' : '--rspackPath';
  await run(app, ['npm', 'run', 'build', '--', flag, 'bundler.config.cjs']);
  assert.ok(existsSync(join(app, 'dist/apps/shop/feed.worker.js')), 'The worker was not bundled.');
  await onEachNode(`${name}, ${bundler} with a workerSource`, prints(app, main, /^From: worker\n$/));
}

const folder = await mkdtemp(join(tmpdir(), 'ringside-install-'));
try {
  for (const from of options.from) {
    const origin = await ORIGINS[from](folder);
    for (const kind of options.app) {
      const parent = join(folder, `${from}-${kind}`);
      await mkdir(parent);
      try {
        const { app, version } = await newApp(parent, APPS[kind], origin);
        const name = `${from}, Nest ${version} ${APPS[kind].type}`;
        await checkPlain(name, app, APPS[kind]);
        await checkBundled(name, app, APPS[kind]);
      } catch (error) {
        report('FAILED', `${from}, ${kind}`, error.message);
      }
      if (!options.keep) await rm(parent, { recursive: true });
    }
  }
} finally {
  if (options.keep) console.log(`The apps are in ${folder}`);
  else await rm(folder, { recursive: true, force: true });
}
console.log(`${tally.ok} passed, ${tally.skipped} skipped, ${tally.FAILED} failed.`);
process.exitCode = tally.FAILED ? 1 : 0;
