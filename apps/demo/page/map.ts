import { geoAlbersUsa, geoPath } from 'd3-geo';
import type { RowOf } from 'nestjs-ringside/core';
import { feature } from 'topojson-client';
import type { airportDelays } from '../src/views.js';
import { colourOf } from './delay-scale.js';
import { find, svg } from './dom.js';
import { formatMinutes } from './format.js';

type Airport = RowOf<typeof airportDelays>;
type Topology = Parameters<typeof feature>[0];

interface Dot {
  readonly row: Airport;
  readonly x: number;
  readonly y: number;
  readonly radius: number;
}

const LABEL_PIXELS = 11;

// It draws in 960 by 500 units, with Alaska and Hawaii as insets. It has no place for the Caribbean.
const projection = geoAlbersUsa();
const map = find<SVGSVGElement>('#map');

export async function drawStates(): Promise<void> {
  const us = (await (await fetch('us-10m.json')).json()) as Topology;
  find('#states').setAttribute('d', geoPath(projection)(feature(us, us.objects.states)) ?? '');
}

/** Later rows are drawn on top, so the busiest should come first. */
export function drawAirports(rows: readonly Airport[], labelled: readonly { airport: string }[]): void {
  const dots = rows.flatMap((row) => {
    const point = projection([row.longitude, row.latitude]);
    return point ? { row, x: point[0], y: point[1], radius: 1.5 + 2.8 * Math.sqrt(row.flights) } : [];
  });
  drawCircles(dots);
  drawLabels(labelled.flatMap(({ airport }) => dots.filter(({ row }) => row.airport === airport)));
}

/** Each airport keeps its element, since a tooltip closes when the element under the pointer is replaced. */
function drawCircles(dots: readonly Dot[]): void {
  const layer = find('#dots');
  const earlier = new Map(
    Array.from(layer.querySelectorAll('circle'), (circle) => [circle.dataset.airport, circle]),
  );
  dots.forEach(({ row, x, y, radius }, index) => {
    const circle = earlier.get(row.airport) ?? svg('circle', { cx: x, cy: y, 'data-airport': row.airport });
    circle.setAttribute('r', String(radius));
    circle.setAttribute('fill', colourOf(row.mean_delay));
    const title = circle.firstChild ?? circle.appendChild(svg('title', {}));
    const summary = `${row.late} of ${row.flights} late, mean delay ${formatMinutes(row.mean_delay)}`;
    title.textContent = `${row.airport}, ${row.city}: ${summary}`;
    if (layer.children[index] !== circle) layer.insertBefore(circle, layer.children.item(index));
  });
  while (layer.children.length > dots.length) layer.lastElementChild?.remove();
}

/** Leaves out a label that would cover an earlier one. */
function drawLabels(dots: readonly Dot[]): void {
  const size = LABEL_PIXELS / (map.getScreenCTM()?.a || 1);
  const placed: { x: number; y: number; text: string }[] = [];
  for (const { row, x, y: centre, radius } of dots) {
    const y = centre - radius - size / 3;
    const covers = placed.some((other) => Math.abs(other.x - x) < 2.6 * size && Math.abs(other.y - y) < size);
    if (!covers) placed.push({ x, y, text: row.airport });
  }
  find('#labels').replaceChildren(
    ...placed.map(({ x, y, text }) => svg('text', { x, y, 'font-size': size }, text)),
  );
}
