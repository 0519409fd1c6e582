import { MAX_NESTING, RingsideError, type ErrorCode } from '../../data/src/index.js';

/** How many characters an excerpt shows on each side of the place. */
const CONTEXT = 40;

/** What is wrong with an expression. Whoever knows its owner and its text turns this into the user's error. */
export class Refusal extends Error {
  constructor(
    reason: string,
    /** An index into the text, in UTF-16 units. */
    readonly at?: number,
    readonly code: ErrorCode = 'INVALID_FILTER',
    readonly details: Readonly<Record<string, string | number>> = {},
  ) {
    super(reason);
  }

  explain(owner: string, text: string | undefined): RingsideError {
    const message = `${owner}: ${this.message}`;
    if (text === undefined || this.at === undefined)
      return new RingsideError(this.code, message, this.details);
    const before = Array.from(text.slice(0, this.at));
    const after = Array.from(text.slice(this.at, this.at + 4 * CONTEXT));
    const left = (before.length > CONTEXT ? '…' : '') + before.slice(-CONTEXT).join('');
    const right = after.slice(0, CONTEXT).join('') + (after.length > CONTEXT ? '…' : '');
    const lead = left.slice(left.lastIndexOf('\n') + 1);
    const line = (lead + right.split('\n')[0]).replace(/\p{Cc}/gu, ' ');
    const caret = `${' '.repeat(Array.from(lead).length)}^`;
    const details = { ...this.details, character: before.length + 1 };
    return new RingsideError(this.code, `${message}\n  ${line}\n  ${caret}`, details);
  }
}

export function unsupported(what: string, at: number): Refusal {
  return new Refusal(`${what} is not supported.`, at);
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
