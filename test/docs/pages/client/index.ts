import { fileURLToPath } from 'node:url';
import { Controller, Get } from '@nestjs/common';
import { WsAdapter } from '@nestjs/platform-ws';
import { WebSocketGateway } from '@nestjs/websockets';
import { build } from 'esbuild';
import { RingsideModule } from 'nestjs-ringside';
import { connect } from 'nestjs-ringside/client';
import { RingsideGateway, type GatewayAccess } from 'nestjs-ringside/gateway';
import { io } from 'socket.io-client';
import { launchBrowser } from '../../../browser.js';
import { create, defer, eventually, expect, listen } from '../../rig.js';
import { orders, revenue } from './server/topics.js';

const credentials = 'token';
const order = (id: number, region: string) => ({ id, region, total: id * 10 });

@Controller()
class Site {
  @Get()
  index() {
    return '<!doctype html><main></main>';
  }
}

async function serve(adapter: 'ws' | 'socket.io') {
  @WebSocketGateway(adapter === 'ws' ? { path: '/live' } : {})
  class Gateway extends RingsideGateway {
    authorize = (access: GatewayAccess) => access.credentials === credentials && {};
  }
  const { app, ringside } = await create({
    imports: [RingsideModule.forRoot({ sources: [orders], views: [revenue], workers: 0 })],
    controllers: [Site],
    providers: [Gateway],
  });
  if (adapter === 'ws') app.useWebSocketAdapter(new WsAdapter(app));
  const url = `http://${await listen(app)}`;
  await ringside.source(orders).push([order(1, 'eu'), order(2, 'us')]);
  return { url, source: ringside.source(orders) };
}

const contents = `
  import { createRoot } from 'react-dom/client';
  import { page } from './page/page.js';
  createRoot(document.querySelector('main')).render(page);`;
const resolveDir = fileURLToPath(new URL('.', import.meta.url));
const bundle = await build({ stdin: { contents, resolveDir }, bundle: true, write: false, tsconfigRaw: {} });

const site = await serve('ws');
const browser = await launchBrowser();
defer(() => browser.close());
const tab = await browser.newPage();
await tab.goto(site.url);
await tab.addScriptTag({ content: bundle.outputFiles[0].text });
const shown = async () => [await tab.title(), ...(await tab.locator('p').allTextContents())];
await eventually(async () => expect(await shown()).toEqual(['live: us,eu', '1']));
await site.source.push(order(3, 'eu'));
await eventually(async () => expect(await shown()).toEqual(['live: eu,us', '1', '3']));

const { url } = await serve('socket.io');
example('const socket', { "'https://api.example.com'": url });
defer(() => (client.close(), socket.close()));
const live = client.live(orders);
await eventually(() => expect(live.rows).toHaveLength(2));
