// Compiles and runs the code blocks of the manual. A page's fixture, in docs/pages/, gives its blocks their context
// and checks what they did: see docs/markers.d.ts. DOCS=views,readme limits a run to those pages.
import { execFile } from 'node:child_process';
import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { basename, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { describeInBrowser } from './browser.js';
import { describeWithPostgres } from './postgres.js';
import { describeRedis } from './redis-server.js';

const root = fileURLToPath(new URL('..', import.meta.url));
const read = (file) => readFileSync(join(root, file), 'utf8');
const nameOf = (page) => basename(page, '.md').toLowerCase();
const pages = ['README.md', ...readdirSync(join(root, 'docs')).map((name) => `docs/${name}`)]
  .filter((page) => page.endsWith('.md') && /^ *```(?!text)\w/m.test(read(page)))
  .filter((page) => process.env.DOCS?.split(',').includes(nameOf(page)) ?? true);
const [WRONG, CARELESS] = ['test/docs/faulty/wrong.md', 'test/docs/faulty/careless.md'];

let folder, report;
beforeAll(async () => {
  folder = mkdtempSync(join(root, 'dist/docs-'));
  const command = ['test/docs/compile.js', folder, ...pages, WRONG, CARELESS];
  report = JSON.parse((await promisify(execFile)(process.execPath, command, { cwd: root })).stdout);
}, 300_000);
afterAll(() => rmSync(folder, { recursive: true }));

/** Jest's stacks name the lines of the spliced sources. This names those of the pages and fixtures. */
function locate(stack) {
  return stack.replace(/(?:file:\/\/)?(\/[^\s():]+\.tsx?):(\d+):\d+/g, (frame, path, line) =>
    report.origins[path] ? `${join(root, report.origins[path][line - 1])}:1` : frame,
  );
}

async function run(page) {
  const { cleanUp } = await import(join(folder, 'rig.js'));
  const env = { ...process.env };
  // An example reaches only the servers that its fixture has started.
  for (const name of Object.keys(env)) if (/_URL$|^PORT$/.test(name)) delete process.env[name];
  try {
    await import(report.pages[page].entry);
  } catch (error) {
    throw Object.assign(new Error(error.message), { stack: locate(error.stack) });
  } finally {
    await cleanUp();
    for (const name of Object.keys(process.env)) delete process.env[name];
    Object.assign(process.env, env);
  }
}

/** A page is skipped with the other suites of a program that its fixture needs. */
function describeFor(page) {
  const [file] = readdirSync(join(root, 'test/docs/pages'), { recursive: true }).filter((name) =>
    [`${nameOf(page)}.ts`, `${nameOf(page)}/index.ts`].includes(name),
  );
  const fixture = file ? read(`test/docs/pages/${file}`) : '';
  if (fixture.includes('/postgres-cluster.js')) return describeWithPostgres;
  if (fixture.includes('/browser.js')) return describeInBrowser;
  return fixture.includes('/redis-server.js') ? describeRedis : describe;
}

for (const page of pages) {
  test(`every example of ${page} has a fixture, and compiles`, () => {
    expect(report.pages[page].problems).toEqual([]);
  });

  describeFor(page)(`the examples of ${page}`, () => {
    test('do what the page says', async () => {
      expect(report.pages[page].entry).toBeDefined();
      await run(page);
    });
  });
}

describe('a faulty page', () => {
  test('fails at the line of a type error, and of a block that no fixture uses', () => {
    expect(report.pages[WRONG].problems).toEqual([
      expect.stringContaining(`${WRONG}:16: no fixture`),
      expect.stringMatching(/wrong\.md:7: .*'totl' does not exist/s),
    ]);
  });

  test('fails at the line of a wrong result', async () => {
    const error = await run(WRONG).catch((thrown) => thrown);
    expect(error.message).toContain('1.50');
    expect(error.stack).toContain(`${WRONG}:12:`);
  });

  test('is not run while it has an address that its fixture leaves as written', () => {
    expect(report.pages[CARELESS]).toEqual({
      problems: [expect.stringContaining(`${CARELESS}:4: the fixture must replace the address`)],
    });
  });
});
