import type { Expression } from '../expression.js';
import { refusingFailure } from '../refusal.js';
import type { Routine } from '../routines/routine.js';
import type { Syntax, SyntaxOf } from '../syntax.js';
import { interval } from '../values/interval.js';

/** For each routine that takes a unit, a zone, a stride or a format: operands on which it cannot fail. */
const SAMPLES: ReadonlyMap<string, readonly unknown[]> = new Map<string, unknown[]>([
  ['extract', ['day']],
  ['date_part', ['day']],
  ['date_trunc', ['day']],
  [':trunc-in-zone', ['day', undefined, 'UTC']],
  ['timezone', ['UTC']],
  [':instant', ['UTC']],
  ['date_bin', [interval(0, 1, 0n)]],
  ['to_char', [undefined, 'YYYY']],
]);

/** Tries such constants on a zero value, so that a wrong one is refused now and does not fail on every row. */
export function checkSettings(
  { name, takes, run }: Routine,
  operands: readonly Expression[],
  at: number,
): void {
  const samples = SAMPLES.get(name);
  if (!samples) return;
  const values = operands.map((operand, n) => {
    if (samples[n] === undefined) return takes[n] === 'interval' ? interval(0, 0, 0n) : 0;
    return (operand.kind === 'constant' ? operand.value : null) ?? samples[n];
  });
  refusingFailure(at, () => run(...values));
}

/** Whether it is what a zone's clocks show, which Postgres types as a timestamp without time zone. */
function isLocal(syntax: Syntax): boolean {
  switch (syntax.kind) {
    case 'function': {
      const { name, operands } = syntax;
      if (name === 'timezone') return operands.length === 2 && !isLocal(operands[1]);
      const rounds = name === 'date_trunc' ? operands.length === 2 : name === 'date_bin';
      return rounds && operands.some(isLocal);
    }
    case 'cast':
      return syntax.type === 'timestamp' && isLocal(syntax.operands[0]);
    case 'operator':
    case 'case':
    case 'coalesce':
    case 'nullif':
    case 'greatest':
    case 'least':
      return syntax.operands.some(isLocal);
    default:
      return false;
  }
}

/** The name of the routines that a call chooses among. A second AT TIME ZONE leads back to an instant. */
export function routineName({ name, operands }: SyntaxOf<'function' | 'operator'>): string {
  if (name === 'date_trunc' && operands.length === 3) return ':trunc-in-zone';
  return name === 'timezone' && operands.length === 2 && isLocal(operands[1]) ? ':instant' : name;
}
