import type * as Json from '@streamparser/json';
import {
  MAX_NESTING,
  MAX_ROW_BYTES,
  preview,
  RingsideError,
  tagOf,
  toError,
} from '../../../data/src/index.js';
import { loadPeer } from '../../../core/src/peer.js';
import type { ColumnNames, Fields, FileRecord } from './column-names.js';
import { invalidFile } from './invalid-file.js';
import type { OpenFile } from './open-file.js';

/** Escapes make a row's text longer than its values. */
const MAX_ROW_TEXT = 4 * MAX_ROW_BYTES;
const MAX_SHAPES = 256;

/**
 * Reads an array of objects, or objects one after another, so that JSON and JSON Lines may be mistaken for each other.
 * A number that is a row's own value comes as a boxed string of its digits, since a double would round it.
 */
export async function* jsonRecords(file: OpenFile, columns: ColumnNames): AsyncGenerator<FileRecord[]> {
  const { settings } = file;
  const { within } = settings;
  const { Tokenizer, TokenParser, TokenType } = loadPeer<typeof Json>(settings.owner, '@streamparser/json');
  const records: FileRecord[] = [];
  const shapes = new Map<string, Fields>();
  let parser: Json.TokenParser | undefined;
  let [line, rowLine, depth, rowDepth, pending] = [1, 1, 0, 0, 0];
  /** The last property name at each depth above the rows. */
  const trail: unknown[] = [];
  let isFound = within === undefined;

  let last: { names: readonly string[]; fields: Fields } = { names: [], fields: [] };

  function fieldsOf(names: readonly string[]): Fields {
    const shape = JSON.stringify(names);
    const fields = shapes.get(shape) ?? columns.match(names, rowLine, false);
    if (shapes.size === MAX_SHAPES) shapes.clear();
    shapes.set(shape, fields);
    return fields;
  }

  function take({ value }: { value?: unknown }): void {
    pending = 0;
    if (tagOf(value) !== 'Object')
      throw invalidFile(settings, { line }, `a row is an object, not ${preview(value)}.`);
    const names = Object.keys(value as object);
    if (names.length === 0) return;
    if (names.length !== last.names.length || names.some((name, n) => name !== last.names[n]))
      last = { names, fields: fieldsOf(names) };
    records.push({ line: rowLine, fields: last.fields, values: Object.values(value as object) });
  }

  class ExactTokenizer extends Tokenizer {
    protected override parseNumber(digits: string): number {
      return depth === rowDepth ? (Object(digits) as number) : Number(digits);
    }
  }
  const tokenizer = new ExactTokenizer();
  tokenizer.onToken = (info) => {
    const { token } = info;
    if (!parser) {
      const path = within === undefined ? (token === TokenType.LEFT_BRACKET ? '$.*' : '$') : `$.${within}.*`;
      rowDepth = path.split('.').length;
      parser = new TokenParser({ paths: [path], keepStack: false, separator: '' });
      parser.onValue = take;
    }
    if (!isFound && depth < rowDepth - 1) {
      if (token === TokenType.STRING) trail[depth] = info.value;
      isFound = token === TokenType.LEFT_BRACKET && trail.slice(1, depth + 1).join('.') === within;
    }
    if (token === TokenType.LEFT_BRACE || token === TokenType.LEFT_BRACKET) {
      if (++depth === rowDepth) rowLine = line;
      if (depth > rowDepth + MAX_NESTING)
        throw invalidFile(settings, { line }, `it nests over ${MAX_NESTING} deep.`);
    }
    parser.write(info);
    if (token === TokenType.RIGHT_BRACE || token === TokenType.RIGHT_BRACKET) depth--;
  };

  function feed(text?: string): void {
    try {
      if (text === undefined) tokenizer.end();
      else tokenizer.write(text);
    } catch (error) {
      if (error instanceof RingsideError) throw error;
      const { message } = toError(error);
      const fault = message.replace(/ (at (chunk )?position|in state).*/s, '');
      const position = Number(/chunk position "(\d+)"/.exec(message)?.[1] ?? NaN);
      const near =
        position >= 0
          ? ` at ${preview(
              Buffer.from(text ?? '')
                .subarray(position)
                .toString()
                .trim(),
            )}`
          : '';
      const row = depth >= rowDepth && rowLine < line ? ` in the row that starts on line ${rowLine}` : '';
      const reason = `it is not valid JSON${near}${row}: ${fault}. JSON has no comments, no NaN and no comma after a last item.`;
      throw invalidFile(settings, { line }, reason);
    }
  }

  let endsInReturn = false;
  for await (const text of file.text()) {
    // A line at a time, since the tokenizer counts only bytes.
    for (const piece of text.match(/[^\r\n]*[\r\n]|[^\r\n]+/g) ?? []) {
      pending += piece.length;
      feed(piece);
      const isReturn = piece.endsWith('\r');
      if (isReturn || (piece.endsWith('\n') && !(endsInReturn && piece === '\n'))) line++;
      endsInReturn = isReturn;
    }
    if (pending > MAX_ROW_TEXT)
      throw invalidFile(
        settings,
        { line: rowLine, option: 'within' },
        'a row is longer than 64 MiB. If the rows are inside an object, name their place in option "within".',
      );
    yield records.splice(0);
  }
  if (depth > 0)
    throw invalidFile(settings, { line }, 'it ends in the middle of a value, so it may have been cut short.');
  feed();
  if (!parser && settings.format === 'json') throw invalidFile(settings, {}, 'it is empty.');
  if (!isFound)
    throw invalidFile(
      settings,
      { option: 'within' },
      `it has no array at "${within}", which option "within" names.`,
    );
  yield records;
}
