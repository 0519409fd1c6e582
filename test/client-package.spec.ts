import { execFile } from 'node:child_process';
import { cp, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { gzipSync } from 'node:zlib';
import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import { build } from 'esbuild';
import { item, items, serve } from './client-rig.js';

const root = fileURLToPath(new URL('..', import.meta.url));
const node = (cwd, ...args) =>
  promisify(execFile)(process.execPath, args, {
    cwd,
    timeout: 50_000,
    env: { ...process.env, NODE_PATH: '' },
  }).catch((error) => {
    throw new Error(`${error.message}\n${error.stdout}`);
  });

/** An app that has installed this package and nothing else. */
let app;
beforeAll(async () => {
  app = await mkdtemp(join(tmpdir(), 'ringside-client-'));
  for (const part of [
    'package.json',
    'dist/cjs/package.json',
    'dist/cjs/client',
    'dist/esm/client',
    'dist/esm/data',
  ]) {
    await cp(join(root, part), join(app, 'node_modules/nestjs-ringside', part), { recursive: true });
  }
});
afterAll(() => rm(app, { recursive: true, force: true }));

describe('the client in a browser app', () => {
  it('is under 10 kB gzipped, and generates no code', async () => {
    const { outputFiles } = await build({
      stdin: { contents: "export * from 'nestjs-ringside/client'", resolveDir: app },
      bundle: true,
      minify: true,
      platform: 'browser',
      format: 'esm',
      write: false,
    });
    expect(gzipSync(outputFiles[0].contents).length).toBeLessThan(10_000);
    expect(outputFiles[0].text).not.toMatch(/\b(eval|Function|require)\(/);
  });

  it("types rows, filters and orders without Node's types", async () => {
    const source = `
      import { connect, type Live } from 'nestjs-ringside/client';
      import type { SourceDefinition } from './node_modules/nestjs-ringside/dist/esm/data/src/definition.js';
      declare const orders: SourceDefinition<{ id: 'bigint'; note: 'text?'; at: 'timestamp' }, 'id', 'orders'>;
      type Order = { readonly id: bigint; readonly note: string | null; readonly at: number };
      type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
      const rowsAre = <Row>() => <Actual>(live: Live<Actual>, same: Same<Row, Actual>) => [live, same];

      const client = connect(new URL('/live', location.href), { WebSocket, credentials: async () => 'token' });
      rowsAre<Order>()(client.live(orders, { where: { id: { gt: 1 }, at: new Date() }, orderBy: 'at' }), true);
      rowsAre<Order>()(client.live<typeof orders>('orders', { orderBy: [{ at: 'desc' }, 'id'] }), true);
      rowsAre<{ id: number }>()(client.live<{ id: number }>('orders', { where: { id: 1 } }), true);
      rowsAre<Record<string, unknown>>()(client.live('orders', { where: { any: 1 }, orderBy: 'any' }), true);
      rowsAre<Record<string, unknown>>()(client.live({ name: 'orders' }), true);
      client.stream(orders, (message) => message.type === 'changes' && message.changes[0].row.id + 1n);
      client.stream(orders, (message) => message.type === 'changes' && message.arrow.length, { format: 'arrow' });
      // @ts-expect-error
      client.live(orders, { where: { missing: 1 } });
      // @ts-expect-error
      client.live<typeof orders>('orders', { orderBy: 'missing' });
      // @ts-expect-error
      client.live(orders, { where: { at: true } });
      // @ts-expect-error
      client.live('orders', { where: 'id = 1' });`;
    const compilerOptions = {
      strict: true,
      noEmit: true,
      target: 'es2022',
      module: 'preserve',
      lib: ['es2022', 'dom'],
      types: [],
    };
    await writeFile(join(app, 'page.ts'), source);
    await writeFile(join(app, 'tsconfig.json'), JSON.stringify({ compilerOptions, files: ['page.ts'] }));
    await node(app, join(root, 'node_modules/typescript/bin/tsc'));
  });
});

describe.each([
  ['module', "import { connect } from 'nestjs-ringside/client';"],
  ['commonjs', "const { connect } = require('nestjs-ringside/client');"],
])('the client in a Node %s without a global WebSocket', (type, header) => {
  const run = (cwd, code) =>
    node(cwd, `--input-type=${type}`, '-e', `${header} delete globalThis.WebSocket; ${code}`);

  it('uses ws, and lets the process exit once it is closed', async () => {
    const server = await serve('ws');
    await server.push(items, item(1));
    const { stdout } = await run(
      root,
      `const url = 'ws://127.0.0.1:${server.port}/live';
      connect(url).close();
      const client = connect(url);
      const live = client.live('items');
      live.subscribe(() => { console.log(live.state, live.rows.length); client.close(); });`,
    );
    expect(stdout).toBe('live 1\nclosed 1\n');
  });

  it('says what to install if ws is absent', async () => {
    const { port } = await serve('ws');
    await expect(run(app, `connect('ws://127.0.0.1:${port}/live').close()`)).rejects.toThrow(
      'npm install ws',
    );
  });
});
