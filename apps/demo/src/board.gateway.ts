import { WebSocketGateway } from '@nestjs/websockets';
import { RingsideGateway, type Access, type Grant } from 'nestjs-ringside/gateway';
import { pipeline, replay } from './sources.js';
import { airportDelays, hours, lateFlights, worstAirports } from './views.js';

const PUBLIC = new Set<string>(
  [airportDelays, worstAirports, hours, lateFlights, replay, pipeline].map(({ name }) => name),
);

@WebSocketGateway({ path: '/live' })
export class BoardGateway extends RingsideGateway {
  /** An empty grant gives every row and column. An app with users would check `credentials`, and grant a `where`. */
  authorize({ topic }: Access): Grant | false {
    return PUBLIC.has(topic) && {};
  }
}
