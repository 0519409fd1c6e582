import { unsupported } from '../refusal.js';
import { indexAt, type Token } from './tokens.js';

/** The keyword that shows where a construct is, its name, and what to do instead. */
type Construct = readonly [keyword: string, name: string, hint?: string];

/** By the field of a parse node that holds them. */
const CONSTRUCTS: Readonly<Record<string, Construct>> = {
  intoClause: ['into', 'SELECT INTO', 'Use CREATE MATERIALIZED VIEW.'],
  lockingClause: ['for', 'FOR UPDATE or FOR SHARE', 'A view takes no locks: leave it out.'],
  windowClause: ['window', 'the WINDOW clause', 'Write the window after OVER.'],
  valuesLists: ['values', 'VALUES', 'Use SELECT ... UNION ALL SELECT ..., or a source.'],
  groupDistinct: ['distinct', 'GROUP BY DISTINCT', 'Leave out DISTINCT.'],
  recursive: ['recursive', 'WITH RECURSIVE', 'Join once for each level.'],
  search_clause: ['search', 'SEARCH', 'It belongs to WITH RECURSIVE.'],
  cycle_clause: ['cycle', 'CYCLE', 'It belongs to WITH RECURSIVE.'],
  isNatural: ['natural', 'NATURAL JOIN', 'Name the columns with USING.'],
  join_using_alias: ['using', 'an alias after USING', 'Leave it out.'],
  lateral: ['lateral', 'LATERAL', 'Join to a subquery that has GROUP BY or row_number().'],
  agg_within_group: ['within', 'WITHIN GROUP'],
  func_variadic: ['variadic', 'VARIADIC'],
  useOp: ['using', 'ORDER BY ... USING', 'Write ASC or DESC.'],
  collClause: ['collate', 'COLLATE on a column', 'Text is ordered by code point.'],
  compression: ['compression', 'COMPRESSION'],
  storage_name: ['storage', 'STORAGE'],
  fdwoptions: ['options', 'OPTIONS on a column'],
  arrayBounds: ['[', 'an array column', 'Use jsonb.'],
  setof: ['setof', 'SETOF'],
  including: ['include', 'INCLUDE'],
  deferrable: ['deferrable', 'DEFERRABLE'],
  initdeferred: ['initially', 'INITIALLY DEFERRED'],
  without_overlaps: ['without', 'WITHOUT OVERLAPS'],
  is_no_inherit: ['no', 'NO INHERIT'],
  options: ['with', 'WITH on a key'],
  indexspace: ['using', 'USING INDEX TABLESPACE'],
  indexname: ['using', 'USING INDEX'],
};

/** Finds the clauses to which the parse tree gives no place, and refuses those that nothing here reads. */
export class Clauses {
  constructor(private readonly tokens: readonly Token[]) {}

  /** The place of the first such keyword from `at` on, unless only subqueries have it; else of the last one before. */
  after(at: number, keyword: string): number {
    const start = indexAt(this.tokens, at);
    for (let n = start; n < this.tokens.length; n++) {
      const { word, depth } = this.tokens[n];
      if (word === keyword && depth <= this.tokens[start].depth) return this.tokens[n].at;
    }
    return this.before(at, keyword);
  }

  before(at: number, ...keywords: string[]): number {
    for (let n = Math.min(indexAt(this.tokens, at), this.tokens.length - 1); n >= 0; n--) {
      if (keywords.includes(this.tokens[n].word)) return this.tokens[n].at;
    }
    return at;
  }

  /** The tokens of the first `(a, b)` after a keyword. */
  namesAfter(at: number, keyword: string, count: number): Token[] {
    const start = indexAt(this.tokens, this.after(at, keyword)) + 2;
    return this.tokens.slice(start, start + 2 * count).filter((_, n) => n % 2 === 0);
  }

  /** Refuses any field but those that the caller reads, so that nothing parses and then does nothing. */
  allow(node: object, fields: string, at: number, side: 'before' | 'after' = 'after'): void {
    const allowed = fields.split(' ');
    const other = Object.keys(node).find((field) => field !== 'location' && !allowed.includes(field));
    if (other === undefined) return;
    const [keyword, name, hint] = CONSTRUCTS[other] ?? ['', `the clause ${other}`];
    throw unsupported(name, this[side](at, keyword), hint);
  }
}
