import type { Node } from 'libpg-query';
import { budgeted } from '../bind/constant-budget.js';
import { parseStatements } from '../parse/parse.js';
import { QueryReader } from '../parse/query-reader.js';
import { SourceText } from '../parse/source-text.js';
import { indexAt, type Token, type TokenCursor } from '../parse/tokens.js';
import type { PlannedView } from '../planner/catalog.js';
import { planView } from '../planner/view.js';
import { locating, Refusal, unsupported } from '../refusal.js';
import type { Name, Query } from '../statement.js';
import { textOf } from './fragments.js';

const STARTS = ['select', 'with', 'table', 'values', '('];

export function startsQuery({ next }: TokenCursor): boolean {
  return STARTS.includes(next?.word ?? '');
}

/** Takes the EMIT clause from the end of a query. It gives its place if it is EMIT ON WINDOW CLOSE. */
function takeEmit(cursor: TokenCursor): number | undefined {
  return cursor.takeLast('emit on update') === undefined
    ? cursor.takeLast('emit on window close')
    : undefined;
}

function parse(source: SourceText, tokens: readonly Token[]): Node | undefined {
  try {
    return parseStatements(source)[0].stmt;
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    // The parser may have taken EMIT for an alias, and stumbled only after it.
    const index = indexAt(tokens, error.at ?? 0);
    const emit = tokens.slice(Math.max(0, index - 1), index + 1).find(({ word }) => word === 'emit');
    if (!emit) throw error;
    throw new Refusal(
      'EMIT is ON UPDATE or ON WINDOW CLOSE, and stands once, after the whole query.',
      emit.at,
    );
  }
}

/** Reads the rest of a statement as a SELECT and its EMIT clause. */
export function readQuery(
  owner: string,
  script: string,
  cursor: TokenCursor,
  columns: readonly Name[] = [],
): Query {
  const whole = cursor.rest();
  const emitOnClose = takeEmit(cursor);
  if (!startsQuery(cursor)) throw cursor.unexpected('SELECT');
  const tokens = cursor.rest();
  const source = new SourceText(textOf(script, tokens), '', tokens[0].at);
  const reader = new QueryReader(source, tokens);
  const query = reader.read(parse(source, tokens), source.start);
  // The one clause that leaves no trace in the tree.
  const readOnly = tokens.find(({ word }, n) => word === 'for' && tokens[n + 2]?.word === 'only');
  if (readOnly) throw unsupported('FOR READ ONLY', readOnly.at, 'Leave it out.');
  return {
    text: textOf(script, whole),
    topics: [...reader.topics.values()],
    plan(name, catalog, { retention }) {
      const plan = (): PlannedView => planView(name, { query, columns, emitOnClose }, catalog, retention);
      return locating(owner, script, () => budgeted(query.at, plan).result);
    },
  };
}
