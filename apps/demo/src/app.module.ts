import { fileURLToPath } from 'node:url';
import { Module } from '@nestjs/common';
import { RingsideModule, workerSource } from 'nestjs-ringside';
import { BoardGateway } from './board.gateway.js';
import { FlightsController } from './flights.controller.js';
import { PipelineMeter } from './pipeline-meter.js';
import { ReplayController } from './replay.controller.js';
import type { ReplayFiles } from './replay.worker.js';
import { airports, flights, pipeline, replay } from './sources.js';
import { airportDelays, airportHours, hours, lastPush, lateFlights, worstAirports } from './views.js';

const dataset = (name: string): string =>
  fileURLToPath(new URL(`../data/${name}`, import.meta.resolve('vega-datasets')));

// U.S. flights of January to March 2001, from the Bureau of Transportation Statistics, and the FAA's airports.
const files: ReplayFiles = {
  flights: process.env.FLIGHTS_FILE ?? dataset('flights-20k.json'),
  airports: process.env.AIRPORTS_FILE ?? dataset('airports.csv'),
};

@Module({
  imports: [
    RingsideModule.forRoot({
      sources: [flights, airports, replay, pipeline],
      views: [lateFlights, hours, airportHours, airportDelays, worstAirports, lastPush],
      connectors: [
        workerSource([flights, airports, replay], {
          module: new URL('./replay.worker.js', import.meta.url),
          data: files,
        }),
      ],
    }),
  ],
  controllers: [FlightsController, ReplayController],
  providers: [BoardGateway, PipelineMeter],
})
export class AppModule {}
