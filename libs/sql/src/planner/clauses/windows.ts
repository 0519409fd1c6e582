import { constantDuration } from '../../bind/constants.js';
import { Refusal, unsupported } from '../../refusal.js';
import type { Syntax, SyntaxOf } from '../../syntax.js';
import type { WindowShape } from '../relations/aggregate.js';

const MAX_WINDOWS_A_ROW = 1000;
const LENGTHS: Readonly<Record<string, readonly string[]>> = {
  tumble: ['size'],
  hop: ['slide', 'size'],
  session: ['gap'],
};

export function isWindow(syntax: Syntax): syntax is SyntaxOf<'function'> {
  return syntax.kind === 'function' && Object.hasOwn(LENGTHS, syntax.name);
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
