import type { FuncCall, Node, SubLink } from 'libpg-query';
import { MAX_COLUMNS, MAX_NESTING } from '../../../data/src/index.js';
import type { QuerySyntax, Sort } from '../query-syntax.js';
import { Refusal, tooDeep, tooManyColumns, unsupported } from '../refusal.js';
import { negated, type Syntax } from '../syntax.js';
import type { Clauses } from './clauses.js';
import { catalogName } from './literals.js';
import type { SourceText } from './source-text.js';
import { SyntaxReader } from './syntax-reader.js';

const AGGREGATE =
  /^(count|sum|avg|min|max|(first|last)_value|stddev(_pop|_samp)?|variance|var_(pop|samp)|bool_(and|or)|every)$/;
/** The bit of a window's `frameOptions` that says it names a frame. */
const FRAMED = 1;

/** Reads the expressions of a query, which has aggregates, row_number() and subqueries beside what a filter has. */
export class QueryExpressionReader extends SyntaxReader {
  constructor(
    source: SourceText,
    private readonly clauses: Clauses,
    private readonly readQuery: (node: Node | undefined, at: number) => QuerySyntax,
  ) {
    super(source);
  }

  /** Queries and joins nest as expressions do, and share their limit. */
  enter(at: number): void {
    if (this.depth++ > MAX_NESTING) throw tooDeep(at);
  }

  leave(): void {
    this.depth--;
  }

  /** The items of a clause, each of which is to have a column. */
  list(clause: string, nodes: readonly Node[] = [], near: number): Syntax[] {
    if (nodes.length > MAX_COLUMNS) throw tooManyColumns(clause, near);
    return nodes.map((node) => this.read(node, near));
  }

  sorts(nodes: readonly Node[] = [], near: number): Sort[] {
    if (nodes.length > MAX_COLUMNS) throw tooManyColumns('ORDER BY', near);
    return nodes.flatMap((node) => {
      if (!('SortBy' in node) || !node.SortBy.node) return [];
      const { node: sorted, sortby_dir: direction, sortby_nulls: nulls } = node.SortBy;
      const value = this.read(sorted, near);
      this.clauses.allow(node.SortBy, 'node sortby_dir sortby_nulls', value.at);
      const descending = direction === 'SORTBY_DESC';
      const nullsFirst = nulls === 'SORTBY_NULLS_DEFAULT' ? descending : nulls === 'SORTBY_NULLS_FIRST';
      return { value, descending, nullsFirst };
    });
  }

  protected override convert(node: Node, at: number): Syntax {
    if ('SubLink' in node) return this.subquery(node.SubLink, at);
    if ('ParamRef' in node)
      throw unsupported('a parameter', at, 'Write the value, or filter the subscription.');
    if ('GroupingSet' in node) {
      throw unsupported('GROUPING SETS, ROLLUP, CUBE or ()', at, 'Use UNION ALL of one query for each set.');
    }
    if ('SQLValueFunction' in node && node.SQLValueFunction.op?.endsWith('_N')) {
      throw unsupported('a precision on the current time', at, 'Use now().');
    }
    if ('FuncCall' in node) {
      const name = catalogName(node.FuncCall.funcname);
      if (node.FuncCall.over) return this.rowNumber(name, node.FuncCall, at);
      if (name === 'row_number') throw new Refusal('row_number() needs OVER (...).', at);
      if (AGGREGATE.test(name)) return this.aggregate(name, node.FuncCall, at);
    }
    return super.convert(node, at);
  }

  private aggregate(name: string, call: FuncCall, at: number): Syntax {
    this.clauses.allow(call, 'funcname funcformat args agg_star agg_distinct agg_filter agg_order', at);
    const operands = this.all(call.args, at);
    if (call.agg_star ? name !== 'count' : operands.length !== 1) {
      throw new Refusal(`${name}() takes one argument${name === 'count' ? ', or *' : ''}.`, at);
    }
    const filter = call.agg_filter && this.read(call.agg_filter, at);
    const order = this.sorts(call.agg_order, at);
    return { kind: 'aggregate', at, name, operands, distinct: call.agg_distinct ?? false, filter, order };
  }

  private rowNumber(name: string, call: FuncCall, at: number): Syntax {
    if (name !== 'row_number') {
      const instead = AGGREGATE.test(name) ? ` Without OVER, ${name}() is an aggregate for GROUP BY.` : '';
      throw unsupported(`the window function ${name}()`, at, `Only row_number() takes OVER.${instead}`);
    }
    const { over = {}, args, agg_star: star } = call;
    if (args || star) throw new Refusal('row_number() takes no argument.', at);
    if (call.agg_filter) throw unsupported('FILTER on row_number()', at, 'Use WHERE.');
    const place = this.clauses.after(at, 'over');
    if (over.name || over.refname) throw unsupported('a named window', place, 'Write the window after OVER.');
    if ((over.frameOptions ?? 0) & FRAMED) throw unsupported('a window frame', place, 'Leave it out.');
    const operands = this.list('PARTITION BY', over.partitionClause, at);
    return { kind: 'rowNumber', at, operands, order: this.sorts(over.orderClause, at) };
  }

  private subquery({ subLinkType: type, testexpr, operName, subselect }: SubLink, at: number): Syntax {
    if (type === 'EXISTS_SUBLINK' || type === 'EXPR_SUBLINK') {
      const test = type === 'EXISTS_SUBLINK' ? 'exists' : 'scalar';
      return { kind: 'subquery', at, test, operands: [], query: this.readQuery(subselect, at) };
    }
    if (!testexpr) throw unsupported('ARRAY (subquery)', at);
    const written = `${operName ? catalogName(operName) : '='} ${type === 'ALL_SUBLINK' ? 'ALL' : 'ANY'}`;
    if (written !== '= ANY' && written !== '<> ALL') {
      throw unsupported(`${written} (subquery)`, at, 'Compare with its min() or max(), or use EXISTS.');
    }
    const operands = this.all('RowExpr' in testexpr ? testexpr.RowExpr.args : [testexpr], at);
    const query = this.readQuery(subselect, at);
    return negated({ kind: 'subquery', at, test: 'in', operands, query }, written === '<> ALL');
  }
}
