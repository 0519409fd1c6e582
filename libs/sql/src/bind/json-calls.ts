import type { Expression } from '../expression.js';
import { Refusal, unsupported } from '../refusal.js';
import { isScalar } from '../types.js';
import { array, callNamed } from './calls.js';
import type { Coercion, Operand } from './coercion.js';

/** The JSON functions that take any number of operands. */
export const JSON_CALLS: readonly string[] = [
  'build_array',
  'build_object',
  'extract_path',
  'extract_path_text',
].flatMap((name) => [`jsonb_${name}`, `json_${name}`]);

export function bindJsonCall(
  coercion: Coercion,
  name: string,
  given: readonly Operand[],
  at: number,
): Expression {
  if (name.includes('extract_path')) {
    if (given.length < 2) throw new Refusal(`${name}() takes a JSON value and at least one key.`, at);
    const [json, ...path] = given.map((operand, n) =>
      coercion.implicit(operand, n === 0 ? 'json' : 'text', `an operand of ${name}`, at),
    );
    return callNamed(name.endsWith('text') ? '#>>' : '#>', json, array('text', path));
  }
  const typed = given.map((operand) => coercion.typed(operand));
  if (!typed.every(({ type }) => isScalar(type)))
    throw unsupported(`an array in ${name}()`, at, 'Use jsonb_build_array().');
  const values = (items: readonly Expression[]): Expression =>
    array(
      'json',
      items.map((item) => callNamed('to_jsonb', item)),
    );
  if (name.endsWith('array')) return callNamed(':array', values(typed));
  if (typed.length % 2 !== 0) throw new Refusal(`${name}() takes a value after each key.`, at);
  const keys = typed
    .filter((_, n) => n % 2 === 0)
    .map((key) => {
      if (key.type === 'json') throw new Refusal(`a key in ${name}() cannot be json.`, at);
      return key.type === 'timestamp' ? callNamed(':key', key) : coercion.explicit(key, 'text', at);
    });
  return callNamed(':object', array('text', keys), values(typed.filter((_, n) => n % 2 === 1)));
}
