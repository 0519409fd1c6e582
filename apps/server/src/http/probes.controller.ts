import { Controller, Get, ServiceUnavailableException } from '@nestjs/common';
import { RingsideHealthIndicator } from 'nestjs-ringside';

/** They need no token, so they say only up or down. */
function verdict({ status }: { status: string }): object {
  if (status === 'up') return { status };
  throw new ServiceUnavailableException({ status });
}

@Controller('health')
export class ProbesController {
  constructor(private readonly indicator: RingsideHealthIndicator) {}

  @Get()
  health(): object {
    return verdict(this.indicator.isHealthy().ringside);
  }

  @Get('ready')
  ready(): object {
    return verdict(this.indicator.isReady().ringside);
  }
}
