// Packs what is built, and holds the tarball to publint and Are the Types Wrong.
import { mkdtemp, readdir, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { run } from './command.js';

const root = join(import.meta.dirname, '../..');
const folder = await mkdtemp(join(tmpdir(), 'ringside-tarball-'));
try {
  await run(root, ['npm', 'pack', '--ignore-scripts', '--pack-destination', folder]);
  const tarball = join(folder, ...(await readdir(folder)));
  console.log(await run(root, ['node_modules/.bin/publint', 'run', tarball, '--strict']));
  // The .proto is no module, so it has no types to find.
  const flags = ['--exclude-entrypoints', 'ringside.proto', '--format', 'ascii'];
  console.log(await run(root, ['node_modules/.bin/attw', tarball, ...flags]));
} finally {
  await rm(folder, { recursive: true });
}
