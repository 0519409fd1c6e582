// Parsed JSON can take twenty times the memory of its text, so a body is parsed a piece at a time, as its rows are staged.
import { endOfString, parseExactJson, toError } from '../../../core/src/index.js';
import { refusal } from './refusal.js';

const SLICE_CHARACTERS = 2 ** 18;

function parse(json: string, what: string, place?: { row: number; line: number }): unknown {
  try {
    return parseExactJson(json);
  } catch (error) {
    throw refusal(400, 'INVALID_BODY', `${what} is not JSON: ${toError(error).message}.`, place);
  }
}

/** The comma between items at which the slice ends whose opening bracket or comma is at `start`, or -1 for the last. */
function endOfSlice(text: string, start: number): number {
  if (text.length - start <= SLICE_CHARACTERS) return -1;
  for (let at = start + 1, depth = 0; at < text.length && depth >= 0;) {
    const character = text[at++];
    if (character === '"') at = endOfString(text, at);
    else if (character === '{' || character === '[') depth++;
    else if (character === '}' || character === ']') depth--;
    else if (character === ',' && depth === 0 && at - start > SLICE_CHARACTERS) return at - 1;
  }
  return -1;
}

/** The items of an array, a slice at a time, or any other value alone. */
export function* jsonItems(text: string): Generator<unknown[]> {
  let start = /^[ \t\r\n]*\[/.test(text) ? text.indexOf('[') : -1;
  if (start < 0) yield [parse(text, 'The body')];
  for (let isFirst = true; start >= 0; isFirst = false) {
    const end = endOfSlice(text, start);
    const what = isFirst ? 'The body' : `The body, counted from its character ${start},`;
    const opening = isFirst ? text.slice(0, start + 1) : '[';
    const json = end < 0 ? opening + text.slice(start + 1) : `${opening}${text.slice(start + 1, end)}]`;
    const items = parse(json, what) as unknown[];
    if (items.length === 0 && !(isFirst && end < 0))
      throw refusal(400, 'INVALID_BODY', `${what} is not JSON: a comma does not stand between two values.`);
    yield items;
    start = end;
  }
}

/** A value for each line that is not blank, a slice at a time. */
export function* ndjsonItems(text: string): Generator<unknown[]> {
  let items: unknown[] = [];
  for (let start = 0, sliceStart = 0, line = 1, row = 0; start < text.length; line++) {
    const end = text.indexOf('\n', start) + 1 || text.length;
    const json = text.slice(start, end);
    if (json.trim() !== '') items.push(parse(json, `Line ${line}`, { row: row++, line }));
    start = end;
    if (end < text.length && end - sliceStart <= SLICE_CHARACTERS) continue;
    yield items;
    items = [];
    sliceStart = end;
  }
}
