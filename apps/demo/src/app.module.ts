import { fileURLToPath } from 'node:url';
import { Module } from '@nestjs/common';
import { RingsideModule, workerSource } from 'nestjs-ringside';
import { FlightsController } from './flights.controller.js';
import { flights, type ReplayOptions } from './flights.js';
import { airports, hours, lateFlights, worstAirports } from './views.js';

// U.S. flights of January to March 2001, from the Bureau of Transportation Statistics, as vega-datasets ships them.
const replay: ReplayOptions = {
  file: fileURLToPath(new URL('../data/flights-20k.json', import.meta.resolve('vega-datasets'))),
  speed: 3600,
};

@Module({
  imports: [
    RingsideModule.forRoot({
      sources: [flights],
      views: [lateFlights, airports, worstAirports, hours],
      connectors: [
        workerSource(flights, { module: new URL('./replay.worker.js', import.meta.url), data: replay }),
      ],
    }),
  ],
  controllers: [FlightsController],
})
export class AppModule {}
