import type { Expression } from '../../expression.js';
import { routineOf } from '../../routines/catalog.js';
import { widens } from '../../types.js';
import { some } from './tree.js';

const TOTAL = new Set(
  (
    ':like :ilike :set :text :letter :span lower upper length char_length character_length octet_length left right ' +
    'position strpos starts_with ltrim rtrim btrim reverse floor ceil ceiling sign -> ->> #> #>> @> <@ ? ?| ?& ' +
    'jsonb_typeof json_typeof'
  ).split(' '),
);

function callMayFail(id: string, [first, second]: readonly Expression[]): boolean {
  const { name, takes, gives } = routineOf(id);
  if (TOTAL.has(name)) return false;
  if (name === `:${gives}`) return !widens(takes[0], gives) && takes[0] !== 'timestamp';
  switch (name) {
    case '+':
    case '-':
      // These fail only at the ends of ranges that no data comes near.
      return (
        gives !== 'numeric' &&
        !takes.includes('timestamp') &&
        !(gives === 'timestamp' && second.kind === 'constant')
      );
    case '/':
    case '%':
      return second.kind !== 'constant' || !widens(second.type, 'numeric') || !(Number(second.value) >= 1);
    case 'extract':
    case 'date_part':
    case 'date_trunc':
      return first.kind !== 'constant';
    default:
      return true;
  }
}

/** Whether some row could make it fail. Such an expression must meet no row that the query keeps from it. */
export function mayFail(expression: Expression): boolean {
  return some(expression, (node) => node.kind === 'call' && callMayFail(node.routine, node.operands));
}
