import type { Alias as AliasNode, JoinExpr, Node, RangeVar, SelectStmt, WithClause } from 'libpg-query';
import type { Alias, FromItem, JoinType, QuerySyntax, Target, WithItem } from '../query-syntax.js';
import { Refusal, unsupported } from '../refusal.js';
import type { Name } from '../statement.js';
import type { Syntax } from '../syntax.js';
import { Clauses } from './clauses.js';
import { namesOf } from './literals.js';
import { QueryExpressionReader } from './query-expression-reader.js';
import type { SourceText } from './source-text.js';
import { nameOf, type Token } from './tokens.js';

const SELECT_FIELDS =
  'distinctClause targetList fromClause whereClause groupClause havingClause sortClause limitOffset limitCount ' +
  'limitOption withClause op all larg rarg';

const JOINS: Readonly<Record<string, JoinType>> = {
  JOIN_LEFT: 'left',
  JOIN_RIGHT: 'right',
  JOIN_FULL: 'full',
};

function readAlias(alias: AliasNode | undefined): Alias | undefined {
  return alias && { name: alias.aliasname ?? '', columns: namesOf(alias.colnames) };
}

/** The first location in a part of the parse tree, some of whose nodes have none. */
function firstLocation(node: unknown): number | undefined {
  for (const pending = [node]; pending.length > 0;) {
    const next = pending.pop();
    if (typeof next !== 'object' || next === null) continue;
    const { location = -1 } = next as { location?: number };
    if (location >= 0) return location;
    for (const child of Object.values(next).reverse()) pending.push(child);
  }
  return undefined;
}

/** Turns the parser's tree of a SELECT into ours, and refuses every clause for which ours has no place. */
export class QueryReader {
  /** The topics that the query names, each once. */
  readonly topics = new Map<string, Name>();
  private readonly clauses: Clauses;
  private readonly expressions: QueryExpressionReader;
  /** For each WITH that is in force, its names so far. The innermost is last. */
  private readonly definitions: Map<string, WithItem>[] = [];

  constructor(
    private readonly source: SourceText,
    tokens: readonly Token[],
  ) {
    this.clauses = new Clauses(tokens);
    this.expressions = new QueryExpressionReader(source, this.clauses, (node, at) => this.read(node, at));
  }

  read(node: Node | undefined, near: number): QuerySyntax {
    if (node && 'SelectStmt' in node) return this.query(node.SelectStmt, near);
    throw unsupported('a statement other than SELECT in a query', near, 'Write to a source with push().');
  }

  private place(node: unknown, near: number): number {
    const location = firstLocation(node);
    return location === undefined ? near : this.source.fromByte(location);
  }

  private query(select: SelectStmt, near: number): QuerySyntax {
    const { clauses, expressions } = this;
    const start = this.place([select.targetList, select.fromClause, select.valuesLists, select.larg], near);
    const at = clauses.before(start, 'select', 'table', 'values');
    expressions.enter(at);
    clauses.allow(select, SELECT_FIELDS, at);
    if (select.limitOption === 'LIMIT_OPTION_WITH_TIES') {
      throw unsupported('WITH TIES', clauses.after(at, 'ties'), 'Ties break by key: use LIMIT.');
    }
    const one = (node: Node | undefined): Syntax | undefined => node && expressions.read(node, at);

    const definitions = this.define(select.withClause, at);
    const distinct = select.distinctClause?.every((node) => Object.keys(node).length === 0) ?? false;
    const body =
      select.op === 'SETOP_NONE'
        ? {
            kind: 'select' as const,
            distinct,
            distinctOn: distinct ? [] : expressions.list('DISTINCT ON', select.distinctClause, at),
            targets: this.targets(select.targetList, at),
            from: (select.fromClause ?? []).map((node) => this.from(node, at)),
            where: one(select.whereClause),
            groupBy: expressions.list('GROUP BY', select.groupClause, at),
            having: one(select.havingClause),
          }
        : { kind: 'union' as const, all: select.all ?? false, branches: this.branches(select, at) };
    const order = expressions.sorts(select.sortClause, at);
    const [limit, offset] = [one(select.limitCount), one(select.limitOffset)];
    this.definitions.pop();
    expressions.leave();
    return { ...body, at, with: definitions, order, limit, offset };
  }

  private branches({ op, all = false, larg = {}, rarg = {} }: SelectStmt, at: number): QuerySyntax[] {
    if (op !== 'SETOP_UNION') {
      const [name, instead] = op === 'SETOP_EXCEPT' ? ['EXCEPT', 'NOT EXISTS'] : ['INTERSECT', 'EXISTS'];
      throw unsupported(
        name,
        this.clauses.before(this.place(rarg, at), name.toLowerCase()),
        `Use ${instead}.`,
      );
    }
    return [this.query(larg, at), this.query(rarg, at)].flatMap((branch) => {
      const bare = branch.with.length + branch.order.length === 0 && !branch.limit && !branch.offset;
      return branch.kind === 'union' && bare && (branch.all || !all) ? branch.branches : [branch];
    });
  }

  private define(clause: WithClause = {}, near: number): WithItem[] {
    const names = new Map<string, WithItem>();
    this.definitions.push(names);
    this.clauses.allow(clause, 'ctes', near, 'before');
    for (const node of clause.ctes ?? []) {
      if (!('CommonTableExpr' in node)) continue;
      const { ctename: name = '', aliascolnames, ctequery } = node.CommonTableExpr;
      const at = this.place(node, near);
      this.clauses.allow(node.CommonTableExpr, 'ctename aliascolnames ctematerialized ctequery', at);
      if (names.has(name)) throw new Refusal(`WITH defines "${name}" twice.`, at);
      names.set(name, { name, at, columns: namesOf(aliascolnames), query: this.read(ctequery, at) });
    }
    return [...names.values()];
  }

  private targets(nodes: readonly Node[] = [], near: number): Target[] {
    return nodes.flatMap((node): Target[] => {
      if (!('ResTarget' in node) || !node.ResTarget.val) return [];
      const { val, name: alias } = node.ResTarget;
      const at = this.place(node, near);
      const fields = 'ColumnRef' in val ? (val.ColumnRef.fields ?? []) : [];
      if (!fields.some((field) => 'A_Star' in field)) {
        return [{ kind: 'value', at, value: this.expressions.read(val, at), alias }];
      }
      if (alias !== undefined) throw new Refusal('"*" cannot have an alias.', at);
      return [{ kind: 'star', at, qualifier: namesOf(fields.slice(0, -1)).join('.') || undefined }];
    });
  }

  private from(node: Node | undefined, near: number): FromItem {
    const at = this.place(node, near);
    if (node && 'RangeVar' in node) return this.table(node.RangeVar, at);
    if (node && 'JoinExpr' in node) return this.join(node.JoinExpr, at);
    if (node && 'RangeSubselect' in node) {
      const { subquery, alias } = node.RangeSubselect;
      this.clauses.allow(node.RangeSubselect, 'subquery alias', at, 'before');
      const query = this.read(subquery, at);
      return { kind: 'subquery', at: query.at, alias: readAlias(alias), query };
    }
    if (node && 'RangeTableSample' in node) {
      throw unsupported('TABLESAMPLE', this.clauses.before(at, 'tablesample'), 'Use WHERE.');
    }
    throw unsupported('a function in FROM', at, 'TUMBLE, HOP and SESSION stand in GROUP BY.');
  }

  private table({ catalogname, schemaname, relname, alias, inh }: RangeVar, at: number): FromItem {
    if (!inh) throw unsupported('ONLY', this.clauses.before(at, 'only'), 'Leave it out.');
    const text = [catalogname, schemaname, relname].filter((part) => part !== undefined).join('.');
    const definition = this.definitions.findLast((names) => names.has(text))?.get(text);
    if (definition) return { kind: 'with', at, alias: readAlias(alias), definition };
    const name = { name: text, quoted: this.source.isQuoted(at), at };
    const key = `${name.quoted} ${text}`;
    if (!this.topics.has(key)) this.topics.set(key, name);
    return { kind: 'topic', at, alias: readAlias(alias), name };
  }

  private join(join: JoinExpr, near: number): FromItem {
    const { clauses, expressions } = this;
    expressions.enter(near);
    const left = this.from(join.larg, near);
    const at = clauses.before(this.place(join.rarg, near), 'join');
    const right = this.from(join.rarg, at);
    clauses.allow(
      join,
      'jointype larg rarg usingClause quals alias',
      at,
      join.isNatural ? 'before' : 'after',
    );
    const on = join.quals && expressions.read(join.quals, at);
    const written = join.usingClause
      ? clauses.namesAfter(at, 'using', join.usingClause.length).map(nameOf)
      : [];
    const using = namesOf(join.usingClause).map((name, n) =>
      written[n]?.name === name ? written[n] : { name, quoted: false, at },
    );
    expressions.leave();
    const type = JOINS[join.jointype ?? ''] ?? 'inner';
    return { kind: 'join', at, alias: readAlias(join.alias), type, left, right, on, using };
  }
}
