import { constantDuration } from '../../bind/constants.js';
import type { Window } from '../../plan/plan.js';
import { Refusal, unsupported } from '../../refusal.js';
import type { Syntax, SyntaxOf } from '../../syntax.js';
import type { WindowShape } from '../relations/aggregate.js';
import type { Column } from '../relations/relation.js';

const MAX_WINDOWS_A_ROW = 1000;
const LENGTHS: Readonly<Record<string, readonly string[]>> = {
  tumble: ['size'],
  hop: ['slide', 'size'],
  session: ['gap'],
};

export function isWindow(syntax: Syntax): syntax is SyntaxOf<'function'> {
  return syntax.kind === 'function' && Object.hasOwn(LENGTHS, syntax.name);
}

/** For what needs windows to close, when a comparison with now() is why they do not. */
export function neverClosesAfterNow(what: string, at: number): Refusal {
  return new Refusal(
    `${what} needs windows that close, and none does after a comparison with now(), which can change its rows at any time. Leave the comparison out, or apply it to the windows in another view.`,
    at,
  );
}

/** Refuses a time by which a window would give no rows, or wrong ones. */
export function checkTime({ timing, afterNow, expiry }: Column, emit: Window['emit'], at: number): void {
  if (expiry === 'unknown') {
    throw unsupported(
      'a window over this time of a view with retention',
      at,
      "The time does not tell which deletes are retention's. Group the view itself by its window_end, before any UNION, join, LIMIT or comparison with now(), or read a view without retention.",
    );
  }
  if (emit !== 'close' || timing) return;
  if (afterNow) throw neverClosesAfterNow('EMIT ON WINDOW CLOSE', at);
  const hint = "Use the column of a source's WATERMARK, or the window_end of another window.";
  throw new Refusal(
    `EMIT ON WINDOW CLOSE needs a time that a watermark follows, or no window would close. ${hint}`,
    at,
  );
}

export function readWindow({ name, operands, at }: SyntaxOf<'function'>): WindowShape {
  const [title, names] = [name.toUpperCase(), LENGTHS[name]];
  if (operands.length !== names.length + 1) {
    throw new Refusal(
      `${title} takes a time and ${names.length > 1 ? 'intervals' : 'an interval'}: ${title}(time, ${names.join(', ')}).`,
      at,
    );
  }
  const [first, size = first] = operands.slice(1).map((operand, n) => {
    const what = `the ${names[n]} of ${title}`;
    const length = constantDuration(operand, what);
    if (length <= 0) throw new Refusal(`${what} must be positive.`, operand.at);
    if (!Number.isInteger(length)) throw unsupported(`${what} in fractions of a millisecond`, operand.at);
    return length;
  });
  if (name === 'session') return { kind: 'session', gap: first };
  if (first > size) throw new Refusal('the slide of HOP cannot exceed its size: HOP(time, slide, size).', at);
  if (size > first * MAX_WINDOWS_A_ROW) {
    throw new Refusal(
      'HOP may put a row in at most 1,000 windows. Use a longer slide.',
      at,
      'LIMIT_EXCEEDED',
    );
  }
  return { kind: 'hop', slide: first, size };
}
