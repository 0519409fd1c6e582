import { preview, RingsideError, type ErrorCode } from '../../../data/src/index.js';
import { budgeted } from '../bind/constant-budget.js';
import { TokenCursor, tokenize, type Token } from '../parse/tokens.js';
import { locating, Refusal } from '../refusal.js';
import type { Query, Statement } from '../statement.js';
import { explainingDialects } from './dialects.js';
import { StatementReader } from './statement-reader.js';
import { readQuery } from './view-query.js';

/** A cursor for each statement that is not empty. */
function split(owner: string, text: string): TokenCursor[] {
  if (typeof text !== 'string') {
    throw new RingsideError('INVALID_SQL', `${owner}: SQL is a string, not ${preview(text)}.`);
  }
  const statements: Token[][] = [[]];
  for (const token of tokenize(text)) {
    if (token.word === ';') statements.push([]);
    else statements[statements.length - 1].push(token);
  }
  return statements.flatMap((tokens) =>
    tokens.length > 0 ? new TokenCursor(tokens, tokens[tokens.length - 1].end) : [],
  );
}

/** CREATE, DROP, SHOW and EXPLAIN statements, all parsed at once. Its errors start with `owner`. */
export class Script {
  readonly statements: readonly Statement[];

  constructor(
    private readonly owner: string,
    private readonly text: string,
  ) {
    const read = (): Statement[] =>
      split(owner, text).map((cursor) =>
        explainingDialects(cursor.rest(), () => new StatementReader(owner, text, cursor).read()),
      );
    this.statements = locating(owner, text, () => budgeted(0, read).result);
  }

  /** One SELECT, with or without an EMIT clause. */
  static query(owner: string, text: string): Query {
    return locating(owner, text, () => {
      const [first = new TokenCursor([], 0), second] = split(owner, text);
      if (second) throw new Refusal('a view is one SELECT, so no second statement can follow it.', second.at);
      return explainingDialects(first.rest(), () => readQuery(owner, text, first));
    });
  }

  /** An error that shows a place in the script, for what only the caller can find wrong with a statement. */
  refusal(at: number, reason: string, code: ErrorCode = 'INVALID_SQL'): RingsideError {
    return new Refusal(reason, at, code).locate(this.owner, this.text);
  }
}
