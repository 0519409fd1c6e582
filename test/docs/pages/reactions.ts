import { createHmac, randomBytes, timingSafeEqual } from 'node:crypto';
import { jest } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import {
  defineSource,
  RingsideModule,
  type ChangeOf,
  type Reaction,
  type ReactionContext,
} from 'nestjs-ringside';
import { boot, defer, expect, receiver } from '../rig.js';

const orders = defineSource('orders', { columns: { id: 'int', total: 'numeric(12,2)' }, key: ['id'] });
const secret = `whsec_${randomBytes(32).toString('base64')}`;
const hook = await receiver();

const mail: string[] = [];
@Injectable()
class SmtpService {
  connect = async () => mail.push('connect');
  send = async (text: string, options: { signal: AbortSignal }) => mail.push(text);
  close = async () => mail.push('close');
}
example('class Mailer');

const printed: string[] = [];
const stdout = jest.spyOn(process.stdout, 'write').mockImplementation((text, done) => {
  printed.push(String(text).trim());
  (done as unknown as () => void)();
  return true;
});
defer(() => stdout.mockRestore());

const [root] = example('logReaction(', { "'https://example.com/hooks/orders'": hook.url });
const { app, ringside } = await boot({
  imports: [root, RingsideModule.forFeature({ reactions: [Mailer] })],
  providers: [Mailer, SmtpService],
});
for (const total of [150, 200]) {
  await ringside.source(orders).push({ id: 7, total });
  await ringside.settled();
}
await ringside.source(orders).push({ id: 8, total: 100 });
await app.close();

const withoutTime = (line: string) => line.replace(/^[\d-]+T[\d:.]+Z /, '');
expect(withoutTime(printed[1])).toBe(withoutTime(block('#2 update')));
expect(mail).toEqual(['connect', 'Order 7: insert', 'Order 7: update', 'close']);

expect(hook.requests).toHaveLength(2);
const { headers, body } = hook.requests[1];
const shown = JSON.parse(block('"reaction"'));
Object.assign(shown.changes[0], {
  timestamp: expect.any(Number),
  position: expect.stringMatching(/^p1:orders:\w+:2$/),
});
expect(JSON.parse(String(body))).toEqual(shown);

example('isAuthentic');
expect(isAuthentic(headers as Record<string, string>, body, secret)).toBe(true);
expect(isAuthentic(headers as Record<string, string>, hook.requests[0].body, secret)).toBe(false);
