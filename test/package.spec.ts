import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { cp, mkdir, mkdtemp, readFile, rename, rm, symlink, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import { build } from 'esbuild';

const root = fileURLToPath(new URL('..', import.meta.url));
const shell = process.platform === 'win32';
const run = (command, args, cwd) =>
  promisify(execFile)(command, args, { cwd, shell: shell && command === 'npm' }).catch((error) => {
    throw new Error(`${error.message}\n${error.stdout}`);
  });

let folder, tarball;
beforeAll(async () => {
  folder = await mkdtemp(join(tmpdir(), 'ringside-'));
  await run('npm', ['pack', '--ignore-scripts', '--pack-destination', folder], root);
  const { name, version } = JSON.parse(await readFile(join(root, 'package.json'), 'utf8'));
  tarball = join(folder, `${name}-${version}.tgz`);
});
afterAll(() => rm(folder, { recursive: true, force: true }));

describe('the packed package with no optional peer', () => {
  let app, installed, manifest;
  async function link(...names) {
    for (const name of names) {
      await mkdir(dirname(join(app, 'node_modules', name)), { recursive: true });
      await symlink(join(root, 'node_modules', name), join(app, 'node_modules', name), 'junction');
    }
  }
  beforeAll(async () => {
    app = join(folder, 'bare');
    installed = join(app, 'node_modules/nestjs-ringside');
    await mkdir(installed, { recursive: true });
    await run('tar', ['-xzf', tarball, '--strip-components=1'], installed);
    manifest = JSON.parse(await readFile(join(installed, 'package.json'), 'utf8'));
    const { dependencies, peerDependencies, peerDependenciesMeta: optional } = manifest;
    await link(...Object.keys({ ...dependencies, ...peerDependencies }).filter((name) => !optional[name]));
  });

  it('loads every export in both formats, has its .proto, and says which package a feature needs', async () => {
    await cp(join(root, 'test/consumer/bare.mjs'), join(app, 'bare.mjs'));
    const { stdout, stderr } = await run(process.execPath, ['bare.mjs'], app);
    const grpc = '@grpc/grpc-js @grpc/proto-loader';
    const expected = {
      loaded: Object.keys(manifest.exports).filter((path) => !/\.(proto|json)$/.test(path)),
      proto: expect.stringContaining('package ringside.v1;'),
      installs: {
        postgres: 'pg',
        cluster: 'ioredis',
        redis: 'ioredis',
        grpc,
        receiver: grpc,
        csv: 'csv-parse',
        json: '@streamparser/json',
        remote: 'ws',
      },
    };
    expect([JSON.parse(stdout), stderr]).toEqual([{ import: expected, require: expected }, '']);
  });

  it('runs views inline, and says why, when it is bundled into an ES module', async () => {
    const contents = `import { NestFactory } from '@nestjs/core';
      import { Ringside, RingsideModule } from './node_modules/nestjs-ringside/dist/esm/nest/src/index.js';
      const imports = [RingsideModule.forRoot({ sql: 'CREATE VIEW v AS SELECT 1' })];
      const app = await NestFactory.createApplicationContext({ module: class {}, imports }, { logger: ['warn'] });
      console.log(app.get(Ringside).status().views[0].thread);`;
    await build({
      stdin: { contents, resolveDir: app },
      outfile: join(app, 'bundle.mjs'),
      bundle: true,
      packages: 'external',
      platform: 'node',
      format: 'esm',
    });
    const { stdout } = await run(process.execPath, ['bundle.mjs'], app);
    expect(stdout).toMatch(/Views run on the event loop[^]*\ninline\n$/);
  });

  it('has its bin, which names all the packages that a file needs', async () => {
    const ringside = (command) =>
      run(process.execPath, [join(installed, manifest.bin.ringside), command, 'all.yaml'], app);
    await writeFile(
      join(app, 'all.yaml'),
      `connectors: [{ type: postgres, sources: a, connection: "postgres://127.0.0.1:1/db" }]
bootstrap: [{ type: file, sources: a, path: a.CSV }]
clients: { topics: a }`,
    );
    await expect(ringside('serve')).rejects.toThrow(
      /MISSING_PACKAGE.*`npm install yaml @nestjs\/platform-express@\d+`/,
    );
    await link('yaml', '@nestjs/platform-express');
    const rest = /`npm install @nestjs\/websockets@\d+ @nestjs\/platform-ws@\d+ pg csv-parse`/;
    await Promise.all([
      expect(ringside('check')).resolves.toMatchObject({ stdout: expect.stringMatching(rest) }),
      expect(ringside('serve')).rejects.toThrow(rest),
    ]);
  });
});

describe.each([
  ['an ESM', '12', 'module'],
  ['an ESM', '12.0.1', 'module'],
  ['a CommonJS', '11', 'commonjs'],
])('the packed package in %s app on Nest %s', (_, nest, type) => {
  let app;
  /** One install and one compilation serve all the tests. The first ones must do without these packages. */
  async function renameOptional(from, to) {
    for (const name of [
      '@nestjs/websockets',
      '@nestjs/platform-ws',
      '@nestjs/platform-socket.io',
      'socket.io',
      'ws',
      'yaml',
    ])
      await rename(join(app, 'node_modules', name + from), join(app, 'node_modules', name + to));
  }
  beforeAll(async () => {
    app = join(folder, `${type}-${nest}`);
    await mkdir(app);
    await cp(join(root, 'test/consumer'), join(app, 'src'), { recursive: true });
    await writeFile(join(app, 'package.json'), JSON.stringify({ private: true, type }));
    const compilerOptions = {
      target: 'es2022',
      module: 'nodenext',
      strict: true,
      skipLibCheck: true,
      declaration: true,
      types: ['node'],
    };
    const decorators = { experimentalDecorators: true, emitDecoratorMetadata: true };
    await writeFile(
      join(app, 'tsconfig.json'),
      JSON.stringify({
        compilerOptions: { ...compilerOptions, ...decorators, rootDir: 'src', outDir: 'dist' },
      }),
    );
    const platforms = ['express', 'fastify', 'ws', 'socket.io'].map((name) => `platform-${name}`);
    const packages = ['common', 'core', 'microservices', 'websockets', ...platforms].map(
      (name) => `@nestjs/${name}@${nest}`,
    );
    const flags = ['--prefer-offline', '--ignore-scripts', '--no-audit', '--no-fund'];
    await run(
      'npm',
      ['install', ...flags, tarball, ...packages, '@types/node@20', 'socket.io-client', 'yaml'],
      app,
    );
    // This also holds the types to consumer/types.ts and consumer/inferred.ts.
    await run(process.execPath, [join(root, 'node_modules/typescript/bin/tsc')], app);
    await renameOptional('', '-absent');
  }, 300_000);

  it('runs a worker source and a view into handlers, once each, whichever way the app boots', async () => {
    const { stdout, stderr } = await run(process.execPath, ['dist/main.js', 'dist/orders.worker.js'], app);
    const always = [
      '0.50 orders from a worker',
      'Forbidden resource',
      'Forbidden resource',
      "scoped true, the app's Arrow true",
      'sum 0.50',
    ];
    const connected = [...always, 'event 1'].sort();
    const guarded = [...connected, 'app-wide guard', 'app-wide guard', 'app-wide guard'].sort();
    expect(stderr).toBe('');
    expect(JSON.parse(stdout)).toEqual({
      context: always,
      hybrid: connected,
      deferred: connected,
      inheriting: guarded,
      standalone: guarded,
      tested: ['7.00', '2 calls failed. The first: Forbidden resource'],
    });
  });

  it.each(['src/orders.worker.ts', 'dist/bundled-away.js'])(
    'gives the recipe for the worker module %s',
    async (module) => {
      await expect(run(process.execPath, ['dist/main.js', module], app)).rejects.toThrow(
        /(is TypeScript|was not found)[^]*"builder": "tsc"/,
      );
    },
  );

  it('loads its gateway with no socket package, and then serves clients, ingest and management on each platform', async () => {
    const load = type === 'module' ? 'import' : 'require';
    await run(
      process.execPath,
      ['-e', `${load}('nestjs-ringside/gateway'); ${load}('nestjs-ringside/client')`],
      app,
    );
    await renameOptional('-absent', '');
    const { stdout, stderr } = await run(process.execPath, ['dist/gateway.js'], app);
    const results = [[{ total: '1.00' }], 'UNKNOWN_TOPIC', '2.00', '1.00', [403, { accepted: 1 }, 403, 3]];
    expect([stdout, stderr]).toEqual([`${JSON.stringify([results, results])}\n`, '']);
  });

  it('serves its example from its bin', async () => {
    const bin = join(app, 'node_modules', shell ? 'nestjs-ringside/dist/server/main.js' : '.bin/ringside');
    const args = ['serve', 'node_modules/nestjs-ringside/apps/server/example.yaml'];
    const options = { cwd: app, env: { PATH: process.env.PATH, PORT: '0' }, timeout: 50_000 };
    const server = shell ? spawn(process.execPath, [bin, ...args], options) : spawn(bin, args, options);
    const closed = once(server, 'close');
    try {
      let said = '';
      const url = await new Promise((resolve, reject) => {
        for (const stream of [server.stdout, server.stderr])
          stream.on('data', (text) => {
            const found = /Listening at (\S+)\s/.exec((said += text));
            if (found) resolve(found[1]);
          });
        closed.then(() => reject(new Error(said)), reject);
      });
      let events = '';
      for await (const part of (await fetch(`${url}/live/volume`)).body)
        if ((events += Buffer.from(part)).includes('ACME')) break;
      expect(events).toContain('ACME');
    } finally {
      server.kill();
      await closed;
    }
  });

  it('says so when its own worker file has been lost to a bundler', async () => {
    await rm(
      join(
        app,
        'node_modules/nestjs-ringside/dist',
        type === 'module' ? 'esm' : 'cjs',
        'core/src/worker/entry.js',
      ),
    );
    await expect(run(process.execPath, ['dist/main.js', 'dist/orders.worker.js'], app)).rejects.toThrow(
      /Mark it as external/,
    );
    const viewAlone = `const { NestFactory } = await import('@nestjs/core');
      const { Ringside, RingsideModule } = ${type === 'module' ? 'await import' : 'require'}('nestjs-ringside');
      const imports = [RingsideModule.forRoot({ sql: 'CREATE VIEW v AS SELECT 1' })];
      const app = await NestFactory.createApplicationContext({ module: class {}, imports }, { logger: ['warn'] });
      console.log(app.get(Ringside).status().views[0].thread);`;
    const { stdout } = await run(process.execPath, ['-e', `(async () => { ${viewAlone} })()`], app);
    expect(stdout).toMatch(/Views run on the event loop[^]*\ninline\n$/);
  });
});
