import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { afterAll, afterEach, beforeAll, expect, it } from '@jest/globals';
import { until } from './app.js';
import { describeInBrowser, launchBrowser } from './browser.js';

const MAIN = fileURLToPath(new URL('../dist/demo/main.js', import.meta.url));
const HOUR = 3_600_000;

const cleanups = [];
afterEach(async () => {
  for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
});

async function startDemo(env = {}) {
  const child = spawn(process.execPath, [MAIN], {
    env: { ...process.env, NO_COLOR: '1', PORT: '0', ...env },
  });
  cleanups.push(() => child.kill('SIGKILL'));
  const exited = once(child, 'close');
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (output += text));
  await until(() => output.includes('Ctrl-C') || child.exitCode !== null);
  expect(output).toContain('Ctrl-C');
  const [url] = /http:\/\/127\.0\.0\.1:\d+\//.exec(output);
  return {
    url,
    get: async (path) => (await fetch(url + path)).json(),
    async interrupt() {
      child.kill('SIGINT');
      expect(await exited).toEqual([0, null]);
      expect(output).not.toMatch(/ERROR|WARN/);
    },
  };
}

async function fileOf(text) {
  const folder = await mkdtemp(join(tmpdir(), 'flight-board-'));
  cleanups.push(() => rm(folder, { recursive: true }));
  await writeFile(join(folder, 'data'), text);
  return join(folder, 'data');
}

/** For a page and a route that each catch up in their own time. */
async function eventually(check) {
  for (const deadline = Date.now() + 20_000; ; await new Promise((resolve) => setTimeout(resolve, 50))) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

it('streams late flights, refuses a speed that it does not offer, and ends on Ctrl-C with connections open', async () => {
  const demo = await startDemo();
  const spare = connect(Number(new URL(demo.url).port), '127.0.0.1');
  cleanups.push(() => spare.destroy());
  const put = async (body?) => {
    const headers = body ? { 'Content-Type': 'application/json' } : {};
    return (await fetch(`${demo.url}replay/speed`, { method: 'PUT', headers, body })).status;
  };
  for (const body of [undefined, '{', '{}', '{"speed":-1}', '{"speed":"7200"}', '{"speed":1e99}']) {
    expect([body, await put(body)]).toEqual([body, 400]);
  }
  expect(await put('{"speed":86400}')).toBe(202);

  let text = '';
  let interrupted;
  for await (const part of (await fetch(`${demo.url}flights/late`)).body.pipeThrough(
    new TextDecoderStream(),
  )) {
    text += part;
    if (/"delay":\d+\D/.test(text)) interrupted ??= demo.interrupt();
  }
  await interrupted;
  expect(Number(/"delay":(\d+)/.exec(text)[1])).toBeGreaterThanOrEqual(15);
});

describeInBrowser('the flight board', () => {
  let browser;
  beforeAll(async () => void (browser = await launchBrowser()));
  afterAll(() => browser.close());

  async function open(url, viewport = { width: 1440, height: 900 }) {
    const page = await browser.newPage({ viewport, timezoneId: 'Asia/Tokyo' });
    cleanups.push(() => page.close());
    const problems = [];
    page.on('console', (message) => message.type() === 'error' && problems.push(message.text()));
    page.on('pageerror', (error) => problems.push(error.message));
    page.on('request', (request) => request.url().startsWith(url) || problems.push(request.url()));
    page.on(
      'websocket',
      (socket) => socket.url() === `${url.replace('http', 'ws')}live` || problems.push(socket.url()),
    );
    const response = await page.goto(url);
    expect(response.headers()['content-security-policy']).toContain("default-src 'self'");
    await page.waitForSelector('[data-connection=live] #worst td');
    return {
      page,
      problems,
      texts: (selector) => page.locator(selector).allTextContents(),
      choose: (name) => page.getByRole('button', { name, exact: true }).click(),
      shows: (name) => page.getByRole('button', { name, exact: true, pressed: true }).waitFor(),
      clock: async () =>
        Date.parse(`${(await page.locator('#date, #time').allTextContents()).join(' ')} UTC`),
      overflow: () => page.evaluate('document.documentElement.scrollWidth - innerWidth'),
    };
  }

  it('fills each panel as the routes do, shares its speed among pages, and shows that the server has gone', async () => {
    const demo = await startDemo();
    const wide = await open(demo.url);
    const narrow = await open(demo.url, { width: 390, height: 844 });
    await wide.shows('2 h/s');
    await eventually(async () => {
      const figures = await wide.texts('dd b');
      expect(figures.map((text) => parseFloat(text) > 0)).toEqual(Array(6).fill(true));
    });

    await narrow.choose('Pause');
    await wide.shows('Pause');
    const pausedAt = await wide.clock();
    await eventually(async () => {
      const [worst, hours] = await Promise.all([demo.get('flights/worst'), demo.get('flights/hours')]);
      const delays = worst.map(({ mean_delay }) => mean_delay);
      expect([delays.length, delays]).toEqual([10, delays.toSorted((a, b) => b - a)]);
      const peak = Math.max(...hours.map(({ mean_delay }) => mean_delay));
      for (const { page, texts } of [wide, narrow]) {
        expect(await texts('#worst td')).toEqual(
          worst.flatMap((row) => [
            `${row.airport}${row.city}, ${row.state}`,
            `${row.late} of ${row.flights}`,
            `${Math.round(row.mean_delay)} min`,
          ]),
        );
        expect(await page.getAttribute('#hours', 'aria-label')).toBe(
          `${hours.length} hours with flights. The worst mean delay is ${peak} min.`,
        );
      }
      const { airport, city, late, flights } = worst.find(({ state }) => !['PR', 'VI'].includes(state));
      expect((await wide.texts('#dots title')).join()).toContain(
        `${airport}, ${city}: ${late} of ${flights} late`,
      );
      expect(await wide.texts('#flight-rate')).toEqual(['0']);
    });
    expect(await wide.clock()).toBe(pausedAt);
    expect(await wide.page.locator('#dots circle').count()).toBeGreaterThan(50);
    expect(await wide.page.getAttribute('#states', 'd')).toMatch(/^M/);
    expect((await wide.texts('#alerts .number')).map((text) => parseInt(text) >= 60)).toEqual(
      Array(7).fill(true),
    );
    expect([await wide.overflow(), await narrow.overflow()]).toEqual([0, 0]);

    await wide.choose('24 h/s');
    await narrow.shows('24 h/s');
    await eventually(async () => expect(await narrow.clock()).toBeGreaterThan(pausedAt));
    expect([...wide.problems, ...narrow.problems]).toEqual([]);

    await demo.interrupt();
    await wide.page.getByRole('status').getByText('Reconnecting').waitFor();
    expect(await wide.page.locator('button:enabled').count()).toBe(0);
  });

  it('shows markup in a row as text, and loops a short file with time moving on and old hours gone', async () => {
    const [origin, city] = ['<i>A</i>', '<img src=x onerror="document.title=1">, <script>1</script>'];
    const flights = ['06:00', '12:00', '18:00'].map((time) => {
      return { date: `2001/01/01 ${time}`, origin, destination: city, delay: 90, distance: 1 };
    });
    const demo = await startDemo({
      FLIGHTS_FILE: await fileOf(JSON.stringify(flights)),
      AIRPORTS_FILE: await fileOf(`header\n${origin},Name,"${city.replaceAll('"', '""')}",KS,USA,38,-98\n`),
    });
    const { page, texts, choose, problems, overflow } = await open(demo.url, { width: 390, height: 844 });
    await eventually(async () => {
      expect(await texts('#worst td:first-child')).toEqual([`${origin}${city}, KS`]);
      expect(await texts('#alerts li:first-child .code')).toEqual([`${origin} → ${city}`]);
      expect(await texts('#labels text')).toEqual([origin]);
      expect(await texts('#dots title')).toEqual([expect.stringContaining(city)]);
    });
    expect([await page.locator('main :is(i, img, script)').count(), await overflow()]).toEqual([0, 0]);

    await choose('24 h/s');
    const hours = await eventually(async () => {
      const rows = await demo.get('flights/hours');
      expect(rows[0].hour).toBeGreaterThan(Date.UTC(2001, 0, 4));
      return rows;
    });
    expect(hours.at(-1).hour - hours[0].hour).toBeLessThanOrEqual(73 * HOUR);
    expect((await demo.get('flights/worst'))[0].flights).toBeLessThanOrEqual(10);
    expect(problems).toEqual([]);
    await demo.interrupt();
  });
});
