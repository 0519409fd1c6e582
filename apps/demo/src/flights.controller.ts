import { Controller, Get, Logger, Sse, type MessageEvent } from '@nestjs/common';
import { OnChange, SubscriptionService, type Change, type RowOf } from 'nestjs-ringside';
import { map, type Observable } from 'rxjs';
import { hours, lateFlights, worstAirports } from './views.js';

const toMinute = (time: number): string => new Date(time).toISOString().slice(0, 16).replace('T', ' ');

@Controller('flights')
export class FlightsController {
  private readonly logger = new Logger('Flights');

  constructor(private readonly subscriptions: SubscriptionService) {}

  @OnChange(lateFlights)
  printFlight({ row }: Change<RowOf<typeof lateFlights>>): void {
    this.logger.log(`${toMinute(row.departure)}  ${row.origin} → ${row.destination}  ${row.delay} min late`);
  }

  @OnChange(hours, { events: ['insert'] })
  printHour({ row }: Change<RowOf<typeof hours>>): void {
    this.logger.log(`${toMinute(row.hour)}  in this hour, ${row.late} of ${row.flights} flights were late`);
  }

  @Sse('late')
  late(): Observable<MessageEvent> {
    return this.subscriptions
      .observe(lateFlights)
      .pipe(map(({ row, position }) => ({ id: position, data: row })));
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
