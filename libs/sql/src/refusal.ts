import { MAX_NESTING, RingsideError, shortened, type ErrorCode } from '../../data/src/index.js';

/** How many characters an excerpt shows on each side of the place. */
const CONTEXT = 40;
/** A reason can quote a name of any number of parts, or a list of any length. */
const MAX_REASON = 800;

/** What is wrong with some SQL. Whoever knows its owner and its text turns this into the user's error. */
export class Refusal extends Error {
  constructor(
    reason: string,
    /** An index into the text, in UTF-16 units. */
    readonly at?: number,
    readonly code: ErrorCode = 'INVALID_SQL',
    readonly details: Readonly<Record<string, string | number>> = {},
  ) {
    super(shortened(reason, MAX_REASON));
  }

  /** As the error of a filter, which has one code for all that is wrong with its SQL. */
  explain(owner: string, text: string | undefined): RingsideError {
    const code = this.code.endsWith('_SQL') ? 'INVALID_FILTER' : this.code;
    const message = `${owner}: ${this.message}`;
    if (text === undefined || this.at === undefined) return new RingsideError(code, message, this.details);
    const details = { ...this.details, character: Array.from(text.slice(0, this.at)).length + 1 };
    return new RingsideError(code, message + excerpt(text, this.at), details);
  }

  /** As the error of a script or a view. Lines and columns count from 1, and columns count characters. */
  locate(owner: string, text: string): RingsideError {
    const { at = 0 } = this;
    const lines = text.slice(0, at).split(/\r\n?|\n/);
    const [line, column] = [lines.length, Array.from(lines[lines.length - 1]).length + 1];
    const message = `${owner}: line ${line}, column ${column}: ${this.message}${excerpt(text, at)}`;
    return new RingsideError(this.code, message, { ...this.details, line, column });
  }
}

function excerpt(text: string, at: number): string {
  const before = Array.from(text.slice(Math.max(0, at - 4 * CONTEXT), at));
  const after = Array.from(text.slice(at, at + 4 * CONTEXT));
  const left = (before.length > CONTEXT ? '…' : '') + before.slice(-CONTEXT).join('');
  const right = after.slice(0, CONTEXT).join('') + (after.length > CONTEXT ? '…' : '');
  const lead = left.slice(left.lastIndexOf('\n') + 1);
  const line = (lead + right.split('\n')[0]).replace(/\p{Cc}/gu, ' ');
  return `\n  ${line}\n  ${' '.repeat(Array.from(lead).length)}^`;
}

export function unsupported(what: string, at: number, hint?: string): Refusal {
  return new Refusal(`${what} is not supported.${hint ? ` ${hint}` : ''}`, at, 'UNSUPPORTED_SQL');
}

export function tooDeep(at: number): Refusal {
  return new Refusal(`SQL may nest at most ${MAX_NESTING} deep.`, at, 'LIMIT_EXCEEDED');
}

/** Runs part of an expression ahead of any row, where a failure is the expression's fault. */
export function refusingFailure<T>(at: number, compute: () => T): T {
  try {
    return compute();
  } catch (error) {
    throw error instanceof RingsideError ? new Refusal(error.message, at) : error;
  }
}

/** Runs a step on a script, and turns its refusal into the user's error. */
export function locating<T>(owner: string, text: string, step: () => T): T {
  try {
    return step();
  } catch (error) {
    throw error instanceof Refusal ? error.locate(owner, text) : error;
  }
}

export function tooManyColumns(what: string, at: number): Refusal {
  return new Refusal(`${what} may have at most 1,600 columns.`, at, 'LIMIT_EXCEEDED');
}
