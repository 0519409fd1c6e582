// The same handler for each side of a transport's benchmark.
import { Controller } from '@nestjs/common';
import { EventPattern, Payload } from '@nestjs/microservices';
import type { Change } from 'nestjs-ringside';
import { Tally } from './measure.js';
import { digest, type Trade } from './trades.js';

export const tally = new Tally();

@Controller()
export class NestController {
  @EventPattern('trades')
  onTrade(@Payload() row: Trade): void {
    tally.add(digest(row));
  }
}

@Controller()
export class RingsideController {
  @EventPattern('trades')
  onTrade(@Payload() { row }: Change<Trade>): void {
    tally.add(digest(row));
  }
}
