import { expect, it } from '@jest/globals';
import { suggest } from './suggest.js';

const NAMES = ['abs', 'mod', 'from', 'int', 'bufferSize', 'n'];

it.each([
  ['form', 'from'],
  ['integer', 'int'],
  ['buffer_sze', 'bufferSize'],
  ['m', 'n'],
])('takes %s for %s', (name, meant) => expect(suggest(name, NAMES)).toBe(`Did you mean "${meant}"?`));

it.each(['date', 'md5', 'age'])('offers nothing for %s', (name) =>
  expect(suggest(name, NAMES)).toBe('No known name is close to it.'),
);
