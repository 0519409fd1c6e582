import type { RowOf } from 'nestjs-ringside/core';
import uPlot from 'uplot';
import { RECENT_HOURS } from '../src/settings.js';
import type { hours } from '../src/views.js';
import { colourOf } from './delay-scale.js';
import { find } from './dom.js';
import { formatDay, formatTime } from './format.js';

const HOUR = 3_600_000;
const DAY = 24 * HOUR;

const box = find('#hours');
const style = getComputedStyle(box);
const axis: uPlot.Axis = {
  stroke: style.getPropertyValue('--muted'),
  font: `11px ${style.fontFamily}`,
  grid: { stroke: style.getPropertyValue('--line'), width: 1 },
  ticks: { show: false },
};

const chart = new uPlot(
  {
    width: box.clientWidth,
    height: box.clientHeight,
    padding: [8, 16, 0, 0],
    legend: { show: false },
    cursor: { show: false },
    scales: {
      x: { time: false, auto: false },
      // In whole steps, so that the axis holds still.
      y: {
        range: (_, min, max) => [
          Math.min(-30, Math.floor(min / 30) * 30),
          Math.max(60, Math.ceil(max / 30) * 30),
        ],
      },
    },
    axes: [
      {
        ...axis,
        size: 24,
        space: 48,
        incrs: [6 * HOUR, 12 * HOUR, DAY],
        values: (_, times) => times.map((time) => (time % DAY === 0 ? formatDay(time) : formatTime(time))),
      },
      { ...axis, size: 34, space: 22, incrs: [30, 60, 120, 240, 480] },
    ],
    series: [
      {},
      {
        width: 0,
        fill: colourOf(0),
        points: { show: false },
        paths: uPlot.paths.bars?.({
          size: [0.75, 16],
          disp: {
            fill: { unit: 3, values: ({ data }) => Array.from(data[1], (minutes) => colourOf(minutes ?? 0)) },
          },
        }),
      },
    ],
  },
  [[], []],
  box,
);

export function drawHours(rows: readonly RowOf<typeof hours>[], clock: number | undefined): void {
  if (clock === undefined) return;
  const { clientWidth: width, clientHeight: height } = box;
  chart.batch(() => {
    if (width !== chart.width || height !== chart.height) chart.setSize({ width, height });
    chart.setData([rows.map(({ hour }) => hour + HOUR / 2), rows.map(({ mean_delay }) => mean_delay)], false);
    chart.setScale('x', { min: clock - RECENT_HOURS * HOUR, max: clock + HOUR });
  });
  // A canvas says nothing to a screen reader.
  const peak = Math.max(...rows.map(({ mean_delay }) => mean_delay));
  box.ariaLabel =
    rows.length > 0
      ? `${rows.length} hours with flights. The worst mean delay is ${peak} min.`
      : 'No flights';
}
