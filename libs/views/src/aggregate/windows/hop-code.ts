import { MAX_TIME, roundToMicrosecond } from '../../../../data/src/index.js';
import type { Window } from '../../../../sql/src/runtime.js';
import type { Term } from '../../state/key-code.js';
import type { Workspace } from '../store/workspace.js';
import type { WindowClock } from './window-clock.js';

export type Hop = Window & { kind: 'hop' };

function microsecondsOf(time: number): number {
  const whole = Math.trunc(time);
  return whole * 1000 + Math.round((time - whole) * 1000);
}

function timeOf(microseconds: number): number {
  const fraction = microseconds % 1000;
  return (microseconds - fraction) / 1000 + fraction / 1000;
}

function isWhole({ size, slide }: Hop): boolean {
  return Number.isInteger(size) && Number.isInteger(slide);
}

/** Code for the end of the window that starts at `start`. */
export function hopEndCode(space: Workspace, hop: Hop, start: string): string {
  return `${isWhole(hop) ? '' : space.bind(roundToMicrosecond)}(${start} + ${hop.size})`;
}

/**
 * The body of a loop over rows that runs `body` for each window of the row, with its start in `windowStart`. It counts
 * in whole ticks, which keeps it exact: milliseconds, or microseconds if the window needs them.
 */
export function hopCode(space: Workspace, hop: Hop, clock: WindowClock, time: Term, body: string): string {
  const whole = isWhole(hop);
  const [size, slide] = [hop.size, hop.slide].map((length) => (whole ? length : microsecondsOf(length)));
  const toTime = whole ? '' : space.bind(timeOf);
  const isNull = time.isNull ?? 'false';
  const each = `{ const windowStart = ${toTime}(tick); ${body} }`;
  return `
    const ticks = ${whole ? 'Math.floor' : space.bind(microsecondsOf)}(${time.value});
    if (${isNull} || Math.abs(ticks) > ${MAX_TIME - size}) {
      ${space.bind(clock)}.refuse(chunk, at, ${isNull});
      continue;
    }
    ${hop.expiry ? `if (${space.bind(clock)}.hasExpired(${time.value})) continue;` : ''}
    let tick = ${size === slide ? `Math.floor(ticks / ${slide})` : `(Math.floor((ticks - ${size}) / ${slide}) + 1)`} * ${slide};
    if (${toTime}(tick + ${size}) <= ${space.bind(clock.closed)}.time) {
      ${space.bind(clock.late)}.note(chunk, at);
      continue;
    }
    ${size === slide ? each : `for (; tick <= ticks; tick += ${slide}) ${each}`}`;
}
