import { Injectable, Module } from '@nestjs/common';
import { defineSource, RingsideIngestModule, RingsideModule } from 'nestjs-ringside';
import { boot, create, defer, eventually, expect, listen, shell } from '../rig.js';

const orders = defineSource('orders', { columns: { id: 'int', total: 'numeric(12,2)' }, key: ['id'] });
const written = [{ id: 7, total: '1.50' }];

@Injectable()
class ApiKeyGuard {
  canActivate() {
    return true;
  }
}

example('RingsideIngestModule.register');
const http = await create(AppModule);
const host = await listen(http.app);
const command = block('curl', { 'localhost:3000': host });
expect(`# ${await shell(command)}`).toBe(command.split('\n')[1]);
expect((await http.subs.snapshot(orders)).rows).toEqual(written);

const refusal = await fetch(`http://${host}/ingest/orders`, {
  method: 'POST',
  headers: { 'content-type': 'application/json' },
  body: JSON.stringify([...written, { id: 8, totl: 1 }]),
});
expect(await refusal.json()).toEqual(JSON.parse(block('"statusCode"')));

notTried('npm install', 'It needs the registry. The examples below load these packages.');
let port = 0;
const onListening = (address: { port: number }) => (port = address.port);
const [root] = example('grpcSource(', { '{ port: 50051 }': { port: 0, onListening } });
const { subs } = await boot({ imports: [root] });
await eventually(() => expect(port).not.toBe(0));
example('client.Write', { "'127.0.0.1:50051'": `127.0.0.1:${port}` });
defer(() => client.close());
await eventually(async () => expect((await subs.snapshot(orders)).rows).toEqual(written));
