import { connect } from 'nestjs-ringside/client';
import type { pipeline, replay } from '../src/sources.js';
import type { airportDelays, hours, lateFlights, worstAirports } from '../src/views.js';
import { drawAlerts } from './alerts.js';
import { drawConnection } from './connection.js';
import { drawLegend } from './delay-scale.js';
import { drawHours } from './hours-chart.js';
import { drawAirports, drawStates } from './map.js';
import { drawPipeline } from './pipeline.js';
import { redrawOn } from './redraw.js';
import { drawReplay } from './replay.js';
import { drawWorst } from './worst-table.js';

const client = connect('/live');

// Each of these keeps its `rows` current, through disconnections and restarts of the server.
const delays = client.live<typeof airportDelays>('airport_delays', { orderBy: { flights: 'desc' } });
const worst = client.live<typeof worstAirports>('worst_airports');
const byHour = client.live<typeof hours>('hours');
const alerts = client.live<typeof lateFlights>('late_flights', { where: { delay: { gte: 60 } }, limit: 7 });
const clock = client.live<typeof replay>('replay');
const meter = client.live<typeof pipeline>('pipeline');
const all = [delays, worst, byHour, alerts, clock, meter];

redrawOn([delays, worst], () => drawAirports(delays.rows, worst.rows));
redrawOn([worst], () => drawWorst(worst.rows));
redrawOn([byHour, clock], () => drawHours(byHour.rows, clock.rows.at(0)?.clock));
redrawOn([alerts], () => drawAlerts(alerts.rows));
redrawOn([clock], () => drawReplay(clock.rows.at(0), clock.state === 'live'));
redrawOn([meter], () => drawPipeline(meter.rows.at(0)));
redrawOn(all, () => drawConnection(all.map(({ state }) => state)));

drawLegend();
await drawStates();
