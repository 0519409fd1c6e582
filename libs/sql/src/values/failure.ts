import { preview, RingsideError } from '../../../data/src/index.js';

export function fail(reason: string): never {
  throw new RingsideError('EXPRESSION_FAILED', `${reason}.`);
}

export function outOfRange(type: string): never {
  return fail(`${type} out of range`);
}

export function divisionByZero(): never {
  return fail('division by zero');
}

export function invalidInput(type: string, text: string): never {
  return fail(`invalid input for type ${type}: ${preview(text)}`);
}
