import { expect, it } from '@jest/globals';
import { toError } from './errors.js';

it('keeps the name of a signal’s reason, which is of another realm here', () => {
  expect(toError(AbortSignal.abort().reason).name).toBe('AbortError');
});
