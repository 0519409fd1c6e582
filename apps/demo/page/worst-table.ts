import type { RowOf } from 'nestjs-ringside/core';
import type { worstAirports } from '../src/views.js';
import { colourOf, swatch } from './delay-scale.js';
import { find, html } from './dom.js';
import { formatMinutes } from './format.js';

export function drawWorst(rows: readonly RowOf<typeof worstAirports>[]): void {
  find('#worst tbody').replaceChildren(
    ...rows.map(({ airport, city, state, flights, late, mean_delay }) =>
      html(
        'tr',
        '',
        html('td', '', html('b', 'code', airport), html('span', 'muted', `${city}, ${state}`)),
        html('td', 'number muted', `${late} of ${flights}`),
        html('td', 'number', formatMinutes(mean_delay), swatch(colourOf(mean_delay))),
      ),
    ),
  );
}
