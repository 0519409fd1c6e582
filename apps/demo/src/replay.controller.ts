import { BadRequestException, Body, Controller, HttpCode, Put } from '@nestjs/common';
import { Ringside } from 'nestjs-ringside';
import type { SpeedMessage } from './replay.worker.js';
import { SPEEDS } from './settings.js';
import { replay } from './sources.js';

@Controller('replay')
export class ReplayController {
  constructor(private readonly ringside: Ringside) {}

  /** The answer has no body: each page learns the speed from the `replay` source, once the worker has taken it. */
  @Put('speed')
  @HttpCode(202)
  setSpeed(@Body('speed') speed: unknown): void {
    if (typeof speed !== 'number' || !SPEEDS.includes(speed)) {
      throw new BadRequestException(`"speed" must be one of ${SPEEDS.join(', ')}.`);
    }
    this.ringside.send(replay, { speed } satisfies SpeedMessage);
  }
}
