import type { RowOf } from 'nestjs-ringside/core';
import type { lateFlights } from '../src/views.js';
import { colourOf, swatch } from './delay-scale.js';
import { find, html } from './dom.js';
import { formatDay, formatMinutes, formatTime } from './format.js';

export function drawAlerts(rows: readonly RowOf<typeof lateFlights>[]): void {
  find('#alerts').replaceChildren(
    ...rows
      .toReversed()
      .map(({ departure, origin, destination, delay }) =>
        html(
          'li',
          '',
          html('span', 'muted', `${formatDay(departure)}, ${formatTime(departure)}`),
          html('b', 'code', `${origin} → ${destination}`),
          html('span', 'number', `${formatMinutes(delay)} late`, swatch(colourOf(delay))),
        ),
      ),
  );
}
