// The process that handles what another writes.
import { Controller } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Transport } from '@nestjs/microservices';
import { OnChange, RingsideModule, RingsideServer, type Change } from 'nestjs-ringside';
import { redisStreams } from 'nestjs-ringside/redis';
import { moduleOf } from '../app.js';
import { NestController, RingsideController, tally } from '../trade-controllers.js';
import { digest, trades, type Trade } from '../trades.js';
import { HOST } from './redis.js';

export type Side = 'nest' | 'ringside' | 'group';

/** The answer to a count, once so many trades have come. */
export interface Handled {
  readonly sum: number;
  readonly cpuMicroseconds: number;
}

const [side, port] = process.argv.slice(2) as [Side, string];

@Controller()
class GroupController {
  @OnChange(trades, { group: 'tally' })
  onTrade({ row }: Change<Trade>): void {
    tally.add(digest(row));
  }
}

const logger = ['error' as const];
const ringside = RingsideModule.forRoot({
  sources: [trades],
  cluster: redisStreams({ url: `redis://${HOST}:${port}` }),
});
const app =
  side === 'nest'
    ? await NestFactory.createMicroservice(moduleOf({ controllers: [NestController] }), {
        transport: Transport.REDIS,
        options: { host: HOST, port: Number(port) },
        logger,
      })
    : await NestFactory.createMicroservice(
        moduleOf({
          imports: [ringside],
          controllers: [side === 'group' ? GroupController : RingsideController],
        }),
        { strategy: new RingsideServer(), logger },
      );
await app.listen();

process.on('message', (count: number) => {
  const before = process.cpuUsage();
  void tally.expect(count).then(() => {
    const { user, system } = process.cpuUsage(before);
    process.send?.({ sum: tally.sum, cpuMicroseconds: user + system } satisfies Handled);
  });
  process.send?.('expecting');
});
process.once('disconnect', () => void app.close());
process.send?.('ready');
