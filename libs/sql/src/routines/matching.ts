import { SCALARS } from '../types.js';
import { matches, parsePattern, withBackslashEscape } from '../values/pattern.js';
import { lower } from '../values/text.js';
import { toSet } from '../values/value-set.js';
import { define, type Routine } from './routine.js';

const prepares = true;

export const MATCHING: readonly Routine[] = [
  ...SCALARS.map((type) =>
    define(':set', [`${type}[]`], 'set', (values) => toSet(type, values), { prepares }),
  ),
  define('like_escape', ['text', 'text'], 'text', withBackslashEscape, { prepares }),
  define(':pattern', ['text'], 'pattern', parsePattern, { prepares }),
  define(':lower-pattern', ['text'], 'pattern', (text) => parsePattern(lower(text)), { prepares }),
  define(':like', ['text', 'pattern'], 'boolean', matches),
  define(':ilike', ['text', 'pattern'], 'boolean', (text, pattern) => matches(lower(text), pattern)),
].flat();
