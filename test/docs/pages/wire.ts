import { once } from 'node:events';
import { WsAdapter } from '@nestjs/platform-ws';
import { WebSocketGateway } from '@nestjs/websockets';
import { defineSource, RingsideModule } from 'nestjs-ringside';
import { RingsideGateway } from 'nestjs-ringside/gateway';
import { WebSocket } from 'ws';
import { create, defer, eventually, expect, listen } from '../rig.js';

const orders = defineSource('orders', { columns: { id: 'int' }, key: ['id'] });
@WebSocketGateway({ path: '/live' })
class Live extends RingsideGateway {
  authorize = () => ({});
}
const { app, ringside } = await create({
  imports: [RingsideModule.forRoot({ sources: [orders] })],
  providers: [Live],
});
const host = await listen(app.useWebSocketAdapter(new WsAdapter(app)));
await ringside.source(orders).push({ id: 7 });

const socket = new WebSocket(`ws://${host}/live`);
defer(() => socket.terminate());
const frames: unknown[] = [];
socket.on('message', (frame) => frames.push(JSON.parse(String(frame))));
await once(socket, 'open');
socket.send(block('ringside:subscribe'));

const anyPosition = (key: string, value: unknown) =>
  key === 'position' ? expect.stringMatching(/^w1\./) : value;
const shown = block('"subscribed"')
  .split('\n')
  .map((line) => ({ event: 'ringside', data: JSON.parse(line, anyPosition) }));
await eventually(() => expect(frames).toEqual(shown.slice(0, -1)));
await ringside.source(orders).delete({ id: 7 });
await eventually(() => expect(frames).toEqual(shown));
