import { RingsideError } from '../../../data/src/index.js';
import type { FileSettings } from './options.js';

export interface Place {
  /** The line, from 1. In an Arrow file, the row. */
  readonly line?: number;
  readonly column?: string;
  readonly value?: string;
  /** The option that settles it. */
  readonly option?: string;
}

/** What is in the file is wrong or ambiguous. It is final, since a restart would read the same. */
export function invalidFile({ path, format }: FileSettings, place: Place, reason: string): RingsideError {
  const line = place.line === undefined ? '' : `, ${format === 'arrow' ? 'row' : 'line'} ${place.line}`;
  const column = place.column === undefined ? '' : `, column "${place.column}"`;
  const details = { file: path, ...place, value: place.value?.slice(0, 200), restart: 'no' };
  return new RingsideError('INVALID_FILE', `File "${path}"${line}${column}: ${reason}`, details);
}

/** The file cannot be read now, and may be later. */
export function unreadableFile({ path }: FileSettings, reason: string, cause?: unknown): RingsideError {
  return new RingsideError(
    'INVALID_FILE',
    `File "${path}" cannot be read: ${reason}.`,
    { file: path },
    { cause },
  );
}

/** Puts the source's refusal of a row in the terms of the file. */
export function refusedRow(
  settings: FileSettings,
  line: number,
  { message, details }: RingsideError,
): RingsideError {
  const column = details.column as string | undefined;
  const reason = message.replace(/^Source .*?(?:"|\d): /, '').replace(' Nothing was written.', '');
  if (!reason.startsWith('the value is missing')) return invalidFile(settings, { line, column }, reason);
  const missing =
    'the file has no such field, and the column is not nullable. If it has another name there, give that in option "columns".';
  return invalidFile(settings, { line, column, option: 'columns' }, missing);
}
