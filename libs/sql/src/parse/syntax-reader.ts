import type { A_Expr, CaseExpr, ColumnRef, FuncCall, Node } from 'libpg-query';
import { MAX_NESTING } from '../../../data/src/index.js';
import type { Comparison } from '../expression.js';
import { Refusal, tooDeep, unsupported } from '../refusal.js';
import { negated, type Syntax } from '../syntax.js';
import { catalogName, namesOf, readCast, readLiteral } from './literals.js';
import type { SourceText } from './source-text.js';

/** Postgres's own bounds. */
const MAX_PARAMETERS = 65_535;
const MAX_ARGUMENTS = 100;

const COMPARISONS: readonly string[] = ['=', '<>', '<', '<=', '>', '>='];
const LOGIC = { AND_EXPR: 'and', OR_EXPR: 'or', NOT_EXPR: 'not' } as const;
const CONSTRUCTS: Readonly<Record<string, string>> = {
  SubLink: 'a subquery',
  RowExpr: 'a row constructor',
  A_Indirection: 'a subscript or a field selection',
  NamedArgExpr: 'a named argument',
  CurrentOfExpr: 'CURRENT OF',
  GroupingFunc: 'GROUPING',
  SetToDefault: 'DEFAULT',
};

/** Turns the parser's tree into ours, and refuses every node for which ours has no place. */
export class SyntaxReader {
  protected depth = 0;

  constructor(protected readonly source: SourceText) {}

  /** `near` stands in for the place of a node that the parser made up. */
  read(node: Node, near: number): Syntax {
    const { location = -1 } = Object.values(node)[0] as { location?: number };
    const at = location < 0 ? near : this.source.fromByte(location);
    if (this.depth++ > MAX_NESTING) throw tooDeep(at);
    const syntax = this.convert(node, at);
    this.depth--;
    return syntax;
  }

  protected all(nodes: readonly (Node | undefined)[] | undefined, at: number): Syntax[] {
    const read: Syntax[] = [];
    for (const node of nodes ?? []) {
      if (node && 'List' in node) for (const item of node.List.items ?? []) read.push(this.read(item, at));
      else if (node) read.push(this.read(node, at));
    }
    return read;
  }

  protected convert(node: Node, at: number): Syntax {
    if ('A_Const' in node) return readLiteral(node.A_Const, at);
    if ('ColumnRef' in node) return this.column(node.ColumnRef, at);
    if ('A_Expr' in node) return this.operation(node.A_Expr, at);
    if ('FuncCall' in node) return this.call(node.FuncCall, at);
    if ('CaseExpr' in node) return this.choice(node.CaseExpr, at);
    if ('ParamRef' in node) {
      const { number = 0 } = node.ParamRef;
      if (number < 1 || number > MAX_PARAMETERS) throw new Refusal(`there is no parameter $${number}.`, at);
      return { kind: 'parameter', at, index: number - 1 };
    }
    if ('BoolExpr' in node) {
      const { boolop = 'AND_EXPR', args } = node.BoolExpr;
      return { kind: LOGIC[boolop], at, operands: this.all(args, at) };
    }
    if ('NullTest' in node) {
      const { arg, nulltesttype } = node.NullTest;
      return negated({ kind: 'isNull', at, operands: this.all([arg], at) }, nulltesttype === 'IS_NOT_NULL');
    }
    if ('BooleanTest' in node) {
      const { arg, booltesttype: test = 'IS_TRUE' } = node.BooleanTest;
      const truth = test.endsWith('UNKNOWN') ? null : test.endsWith('TRUE');
      return negated({ kind: 'is', at, truth, operands: this.all([arg], at) }, test.startsWith('IS_NOT'));
    }
    if ('TypeCast' in node) {
      const { arg, typeName = {} } = node.TypeCast;
      const [operand] = this.all([arg], at);
      const { location = -1 } = typeName;
      return readCast(operand, typeName, location < 0 ? at : this.source.fromByte(location));
    }
    if ('CoalesceExpr' in node)
      return { kind: 'coalesce', at, operands: this.all(node.CoalesceExpr.args, at) };
    if ('MinMaxExpr' in node) {
      const { op, args } = node.MinMaxExpr;
      return { kind: op === 'IS_LEAST' ? 'least' : 'greatest', at, operands: this.all(args, at) };
    }
    if ('A_ArrayExpr' in node)
      return { kind: 'array', at, operands: this.all(node.A_ArrayExpr.elements, at) };
    if ('CollateClause' in node) {
      const { arg, collname } = node.CollateClause;
      if (catalogName(collname) !== 'C') throw unsupported('a collation other than "C"', at);
      return this.all([arg], at)[0];
    }
    if ('SQLValueFunction' in node) {
      const name = (node.SQLValueFunction.op ?? '').replace(/^SVFOP_|_N$/g, '').toLowerCase();
      if (/date|time/.test(name)) return { kind: 'function', at, name, operands: [] };
      throw unsupported(name, at, `For a column of that name, write "${name}".`);
    }
    const [tag] = Object.keys(node);
    throw unsupported(CONSTRUCTS[tag] ?? (/^(Json|Xml)/.test(tag) ? 'SQL/JSON or XML syntax' : tag), at);
  }

  private column({ fields = [] }: ColumnRef, at: number): Syntax {
    if (fields.some((field) => 'A_Star' in field)) throw unsupported('"*"', at);
    const path = namesOf(fields);
    const qualifier = path.length > 1 ? path.slice(0, -1).join('.') : undefined;
    return { kind: 'column', at, name: path[path.length - 1], qualifier, quoted: this.source.isQuoted(at) };
  }

  private operation({ kind, name: parts, lexpr, rexpr }: A_Expr, at: number): Syntax {
    const name = catalogName(parts);
    const operands = this.all([lexpr, rexpr], at);
    switch (kind) {
      case 'AEXPR_OP':
      case 'AEXPR_LIKE':
      case 'AEXPR_ILIKE':
        if (lexpr && /^!?~~\*?$/.test(name)) {
          return negated(
            { kind: 'like', at, ignoreCase: name.endsWith('*'), operands },
            name.startsWith('!'),
          );
        }
        return lexpr && COMPARISONS.includes(name)
          ? { kind: 'compare', at, operator: name as Comparison, operands }
          : { kind: 'operator', at, name, operands };
      case 'AEXPR_OP_ANY':
      case 'AEXPR_OP_ALL': {
        const written = `${name.includes('~~') ? 'LIKE' : name} ${kind.slice(-3)}`;
        if (written !== '= ANY' && written !== '<> ALL') throw unsupported(written, at);
        return negated({ kind: 'any', at, operands }, name === '<>');
      }
      case 'AEXPR_IN':
        return negated({ kind: 'in', at, operands }, name === '<>');
      case 'AEXPR_DISTINCT':
      case 'AEXPR_NOT_DISTINCT':
        return negated({ kind: 'distinct', at, operands }, kind === 'AEXPR_NOT_DISTINCT');
      case 'AEXPR_NULLIF':
        return { kind: 'nullif', at, operands };
      case 'AEXPR_BETWEEN':
      case 'AEXPR_BETWEEN_SYM':
      case 'AEXPR_NOT_BETWEEN':
      case 'AEXPR_NOT_BETWEEN_SYM':
        return negated(
          { kind: 'between', at, symmetric: kind.endsWith('SYM'), operands },
          kind.includes('NOT'),
        );
      default:
        throw unsupported('SIMILAR TO', at);
    }
  }

  private call(call: FuncCall, at: number): Syntax {
    const name = catalogName(call.funcname);
    if (call.over) throw unsupported(`the window function ${name}()`, at);
    if (call.agg_star || call.agg_distinct || call.agg_filter || call.agg_order) {
      throw unsupported(`the aggregate ${name}()`, at);
    }
    if (call.func_variadic) throw unsupported('VARIADIC', at);
    const operands = this.all(call.args, at);
    if (operands.length > MAX_ARGUMENTS) {
      throw new Refusal(`a function takes at most ${MAX_ARGUMENTS} arguments.`, at);
    }
    return { kind: 'function', at, name, operands };
  }

  private choice({ arg, args = [], defresult }: CaseExpr, at: number): Syntax {
    const branches = args.flatMap((node) =>
      'CaseWhen' in node ? [node.CaseWhen.expr, node.CaseWhen.result] : [],
    );
    const operands = this.all([...branches, defresult ?? { A_Const: { isnull: true } }], at);
    return { kind: 'case', at, subject: arg && this.read(arg, at), operands };
  }
}
