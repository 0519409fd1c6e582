import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { run } from './command.js';

export const APPS = {
  '12-esm': { cli: 12, nest: '12', type: 'esm' },
  '12-cjs': { cli: 12, nest: '12', type: 'cjs' },
  '12.0.1-esm': { cli: 12, nest: '12.0.1', type: 'esm' },
  '12.0.1-cjs': { cli: 12, nest: '12.0.1', type: 'cjs' },
  '11-cjs': { cli: 11, nest: '11', type: 'cjs' },
};

const readJson = async (...path) => JSON.parse(await readFile(join(...path), 'utf8'));

/** Makes `parent`/shop with `nest new`, and installs the package into it from `origin` as docs/install.md says. */
export async function newApp(parent, { cli, nest, type }, origin) {
  const answers = cli === 11 ? ['--strict'] : ['--type', type, '--no-observe', '--skip-skills'];
  const create = ['new', 'shop', '--skip-git', '--skip-install', '--package-manager', 'npm', ...answers];
  await run(parent, ['npx', '--yes', `@nestjs/cli@${cli}`, ...create]);

  const app = join(parent, 'shop');
  const manifest = await readJson(app, 'package.json');
  for (const name of ['common', 'core', 'platform-express']) manifest.dependencies[`@nestjs/${name}`] = nest;
  manifest.devDependencies['@nestjs/testing'] = nest;
  await writeFile(join(app, 'package.json'), JSON.stringify(manifest, null, 2));
  const packages = [origin, `@nestjs/microservices@${nest}`, 'apache-arrow'];
  await run(app, ['npm', 'install', '--no-audit', '--no-fund', '--save-exact', ...packages]);

  // `nest new` itself brings Express.
  const { peerDependenciesMeta } = await readJson(app, 'node_modules/nestjs-ringside/package.json');
  const peers = Object.keys(peerDependenciesMeta).filter((name) =>
    existsSync(join(app, 'node_modules', name)),
  );
  const { version } = await readJson(app, 'node_modules/@nestjs/core/package.json');
  assert.ok(`${version}.`.startsWith(`${nest}.`), `Nest ${version} was installed in place of ${nest}.`);
  assert.deepEqual(peers, ['@nestjs/platform-express'], 'An optional peer was installed.');
  return { app, version };
}
