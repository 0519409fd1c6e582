import { Controller, Get, Logger } from '@nestjs/common';
import { OnChange, SubscriptionService, type Change, type RowOf } from 'nestjs-ringside';
import { RingsideSse, type Grant } from 'nestjs-ringside/gateway';
import { hours, lateFlights, worstAirports } from './views.js';

@Controller('flights')
export class FlightsController {
  private readonly logger = new Logger('Flights');

  constructor(private readonly subscriptions: SubscriptionService) {}

  @OnChange(lateFlights, { where: 'delay >= $1', params: [5 * 60] })
  onVeryLate({ row }: Change<RowOf<typeof lateFlights>>): void {
    this.logger.log(`${row.origin} → ${row.destination} is ${row.delay} min late`);
  }

  @RingsideSse('late', lateFlights, { history: 20 })
  late(): Grant {
    return {};
  }

  @Get('worst')
  async worst(): Promise<RowOf<typeof worstAirports>[]> {
    return (await this.subscriptions.snapshot(worstAirports)).rows;
  }

  @Get('hours')
  async byHour(): Promise<RowOf<typeof hours>[]> {
    return (await this.subscriptions.snapshot(hours)).rows;
  }
}
