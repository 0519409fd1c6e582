import { fileURLToPath } from 'node:url';
import { afterAll, beforeAll, expect, it } from '@jest/globals';
import { Controller, Get, Header } from '@nestjs/common';
import { build } from 'esbuild';
import { RingsideSse } from 'nestjs-ringside/gateway';
import { range, until } from './app.js';
import { describeInBrowser, launchBrowser } from './browser.js';
import { afterTest, item, items, proxyTo, serve } from './client-rig.js';

// The hook is the one in docs/client.md.
const PAGE = `
  import { createElement, StrictMode, useEffect, useState, useSyncExternalStore } from 'react';
  import { createRoot } from 'react-dom/client';
  import { connect } from 'nestjs-ringside/client';

  const EMPTY = { rows: [], state: 'connecting', error: undefined, missed: 0 };
  const IDLE = { subscribe: () => () => {}, getSnapshot: () => EMPTY };

  function useLive(open, deps) {
    const [live, setLive] = useState(IDLE);
    useEffect(() => {
      const opened = open();
      setLive(opened);
      return opened.close;
    }, deps);
    return useSyncExternalStore(live.subscribe, live.getSnapshot, IDLE.getSnapshot);
  }

  function Items({ client }) {
    const { rows, state } = useLive(() => client.live('items', { orderBy: 'id' }), [client]);
    return createElement('p', null, state + ' ' + rows.map(({ id, n }) => id + '=' + n).join(' '));
  }

  window.connect = (url, credentials) => connect(url, { credentials, backoff: { min: 10, max: 50 } });
  window.root = createRoot(document.querySelector('main'));
  window.show = (credentials) => {
    const client = window.connect('/live', credentials);
    window.root.render(createElement(StrictMode, null, createElement(Items, { client })));
  };`;

describeInBrowser('in Chromium', () => {
  let browser, script;
  beforeAll(async () => {
    const resolveDir = fileURLToPath(new URL('..', import.meta.url));
    const bundling = build({
      stdin: { contents: PAGE, resolveDir },
      bundle: true,
      write: false,
      tsconfigRaw: {},
    });
    browser = await launchBrowser();
    script = (await bundling).outputFiles[0].text;
  });
  afterAll(() => browser?.close());

  async function site(options = {}) {
    const held = [];
    @Controller()
    class Pages {
      @Get()
      @Header('Content-Security-Policy', "script-src 'self'")
      index() {
        return '<!doctype html><main></main><script src="/page.js"></script>';
      }
      @Get('page.js')
      @Header('Content-Type', 'text/javascript')
      script() {
        return script;
      }
      @Get('hold')
      hold() {
        return new Promise((release) => held.push(release));
      }
      @RingsideSse('events', items)
      events() {
        return {};
      }
    }
    return { ...(await serve('ws', { controllers: [Pages], ...options })), held };
  }

  async function visit({ port }) {
    const page = await browser.newPage();
    const errors = [];
    page.on('pageerror', (error) => errors.push(error));
    afterTest(async () => {
      await page.close();
      expect(errors).toEqual([]);
    });
    await page.goto(`http://127.0.0.1:${port}/`);
    return page;
  }

  async function showItems(server, credentials?) {
    const page = await visit(server);
    await page.evaluate((credentials) => globalThis.show(credentials), credentials);
    return page;
  }

  const shows = (page, text) => page.getByText(text, { exact: true }).waitFor();

  it('React shows the rows, with one subscription in strict mode and none after unmounting', async () => {
    const server = await site();
    await server.push(items, item(2));
    const page = await showItems(server);
    await shows(page, 'live 2=0');
    await server.push(items, [item(1, 5), item(2, 6)]);
    await shows(page, 'live 1=5 2=6');
    expect(server.registry.size).toBe(1);
    await page.evaluate(() => globalThis.root.unmount());
    await until(() => server.registry.size === 0);
  });

  it('a page resumes after a cut, and takes a new snapshot after a restart', async () => {
    const server = await site();
    const proxy = await proxyTo(server.port);
    await server.push(items, item(1));
    const page = await showItems(proxy);
    await shows(page, 'live 1=0');

    proxy.refusing = true;
    proxy.cut();
    await shows(page, 'reconnecting 1=0');
    await server.push(items, item(2));
    proxy.refusing = false;
    await shows(page, 'live 1=0 2=0');
    expect(proxy.heard).not.toContain('reset');

    await server.app.close();
    await shows(page, 'reconnecting 1=0 2=0');
    const next = await site();
    await next.push(items, item(3));
    proxy.target = next.port;
    await shows(page, 'live 3=0');
  });

  it("a tenant's page gets nothing of another's, whatever it asks for", async () => {
    const server = await site({ authorize: ({ credentials }) => ({ where: { tenant: credentials } }) });
    const proxy = await proxyTo(server.port);
    await server.push(items, [item(1, 0, 'ann'), item(2, 987_654_321, 'bob')]);
    const [ann, bob] = [await showItems(proxy, 'ann'), await showItems(server, 'bob')];
    await shows(ann, 'live 1=0');
    await shows(bob, 'live 2=987654321');
    const others = await ann.evaluate(() => {
      const live = globalThis.connect('/live', 'ann').live('items', { where: { tenant: 'bob' } });
      return new Promise((resolve) => live.subscribe(() => resolve([live.state, live.rows])));
    });
    expect(others).toEqual(['live', []]);
    await server.push(items, [item(1, 987_654_321, 'bob'), item(3, 0, 'ann')]);
    await shows(ann, 'live 3=0');
    await shows(bob, 'live 1=987654321 2=987654321');
    expect(proxy.heard).not.toContain('987654321');
  });

  it('a page from a foreign origin is refused unless it is allowed', async () => {
    const home = await site();
    const closed = await site();
    const open = await site({ gateway: { origins: [`http://127.0.0.1:${home.port}`] } });
    const page = await visit(home);
    const firstState = ({ port }) =>
      page.evaluate((url) => {
        const live = globalThis.connect(url).live('items');
        return new Promise((resolve) => live.subscribe(() => resolve(live.state)));
      }, `ws://127.0.0.1:${port}/live`);
    expect(await firstState(closed)).toMatch(/reconnecting|error/);
    expect(closed.asked).toEqual([]);
    expect(await firstState(open)).toBe('live');
  });

  it('a page that stops reading slows nobody, and then catches up', async () => {
    const server = await site({ gateway: { maxBufferedBytes: 2 ** 16 } });
    const rows = (n) => range(3).map((id) => item(id, n, String(n).padEnd(50_000)));
    await server.push(items, rows(0));
    const [stuck, other] = [await showItems(server), await showItems(server)];
    for (const page of [stuck, other]) await shows(page, 'live 0=0 1=0 2=0');
    const blocked = stuck.evaluate(() => {
      const request = new globalThis.XMLHttpRequest();
      request.open('GET', '/hold', false);
      request.send();
    });
    await until(() => server.held.length > 0);
    for (const n of range(200, 1)) {
      await server.push(items, rows(n));
      await new Promise(setImmediate);
    }
    await shows(other, 'live 0=200 1=200 2=200');
    server.held[0]();
    await blocked;
    await shows(stuck, 'live 0=200 1=200 2=200');
  });

  it('a plain EventSource resumes from its Last-Event-ID, and text stays text', async () => {
    const server = await site();
    const proxy = await proxyTo(server.port);
    await server.push(items, item(1));
    const page = await visit(proxy);
    const messages = [];
    await page.exposeFunction('report', (data) => messages.push(JSON.parse(data)));
    await page.evaluate(() => {
      new globalThis.EventSource('/events').onmessage = ({ data }) => globalThis.report(data);
    });
    const ofType = (wanted) => messages.filter(({ type }) => type === wanted);
    await until(() => ofType('ready').length > 0);
    proxy.cut();
    const tricky = item(2, 0, 'one\n\ndata: two\r\nid: 3\n\n');
    await server.push(items, tricky);
    const rows = () => ofType('changes').flatMap(({ changes }) => changes.map(({ row }) => row));
    await until(() => rows().length >= 2);
    expect(rows()).toEqual([item(1), tricky]);
    expect(ofType('subscribed').map(({ resumed }) => resumed)).toEqual([false, true]);
    expect(ofType('reset')).toHaveLength(1);
  });
});
