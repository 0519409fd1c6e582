import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from '@jest/globals';
import { build } from 'esbuild';
import { describeInBrowser, launchBrowser } from './browser.js';
import { freePort } from './postgres-cluster.js';
import { describeWithPostgres, eventually, usePostgres } from './postgres.js';

const root = fileURLToPath(new URL('..', import.meta.url));
const blocks = [...readFileSync(join(root, 'docs/tutorial.md'), 'utf8').matchAll(/```(\w+)\n(.*?)```/gs)];

/** Writes and builds the tutorial's files. Inside the package, they find it by its name. */
async function buildApp(folder: string) {
  for (const [, , code] of blocks) {
    const name = /^(?:\/\/|<!--) (\S+)/.exec(code)?.[1];
    if (!name) continue;
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), code);
  }
  const tsconfigRaw = { compilerOptions: { experimentalDecorators: true } };
  const common = { absWorkingDir: folder, format: 'esm', tsconfigRaw } as const;
  await build({ ...common, entryPoints: ['src/*.ts'], outdir: 'out' });
  await build({ ...common, entryPoints: ['page/dashboard.js'], bundle: true, outdir: 'public' });
}

describeWithPostgres('the tutorial', () => {
  describeInBrowser('as it is written', () => {
    const db = usePostgres();

    test('gives a page that follows the table, through a restart of the server', async () => {
      const [create, update] = blocks.filter(([, language]) => language === 'sql').map(([, , sql]) => sql);
      await db.sql(create);
      const folder = mkdtempSync(join(root, 'dist/tutorial-'));
      await buildApp(folder);
      const port = await freePort();
      const env = { ...process.env, DATABASE_URL: db.url, PORT: String(port) };
      const browser = await launchBrowser();
      const app = spawn(process.execPath, ['out/main.js'], { cwd: folder, env, stdio: 'ignore' });
      const exited = once(app, 'exit');
      try {
        const page = await browser.newPage();
        const shows = (cells: string) =>
          eventually(async () => expect((await page.locator('td').allTextContents()).join(' ')).toBe(cells));
        await eventually(() => fetch(`http://127.0.0.1:${port}`, { method: 'HEAD' }));
        await page.goto(`http://127.0.0.1:${port}`);
        await shows('eu 1 120.00 us 1 80.00');
        await db.sql(update);
        await shows('us 2 150.00 eu 1 120.00');
        await db.restart();
        await db.sql(`DELETE FROM "order" WHERE region = 'eu'`);
        await shows('us 2 150.00');
      } finally {
        await browser.close();
        app.kill();
        await exited;
        rmSync(folder, { recursive: true });
      }
    }, 120_000);
  });
});
