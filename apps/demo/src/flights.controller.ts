import { Controller, Logger, Sse, type MessageEvent } from '@nestjs/common';
import { OnChange, SubscriptionService, type Change, type RowOf } from 'nestjs-ringside';
import { filter, map, type Observable } from 'rxjs';
import { flights } from './flights.js';

type Flight = RowOf<typeof flights>;

/** The U.S. Department of Transportation counts a flight as late from 15 minutes. */
const isLate = (flight: Flight): boolean => flight.delay >= 15;

@Controller('flights')
export class FlightsController {
  private readonly logger = new Logger('Flights');

  constructor(private readonly subscriptions: SubscriptionService) {}

  @OnChange(flights)
  print({ row }: Change<Flight>): void {
    if (!isLate(row)) return;
    const departure = new Date(row.departure).toISOString().slice(0, 16).replace('T', ' ');
    this.logger.log(`${departure}  ${row.origin} → ${row.destination}  ${row.delay} min late`);
  }

  @Sse('late')
  late(): Observable<MessageEvent> {
    return this.subscriptions.observe(flights).pipe(
      filter(({ row }) => isLate(row)),
      map(({ row, position }) => ({ id: position, data: row })),
    );
  }
}
