import type { Expression } from '../../expression.js';
import type { JoinType } from '../../query-syntax.js';
import { unsupported, type Refusal } from '../../refusal.js';
import { mayFail } from '../expressions/fallible.js';
import { presentIf } from '../expressions/nullability.js';
import { columnsRead, reads } from '../expressions/tree.js';
import { equalityOf, join, readsOnly } from '../relations/join.js';
import type { Relation } from '../relations/relation.js';
import type { Context } from './context.js';
import { isDeferred } from './deferred.js';
import type { Tree } from './from.js';
import { restrict } from './where.js';

type Join = Tree & { kind: 'join' };

function noEquality(at: number): Refusal {
  const hint = 'Add one between columns of its two sides, or make one side a single row.';
  return unsupported('a join without an equality', at, hint);
}

function within(conjunct: Expression, { ids }: Tree): boolean {
  return !reads(conjunct, (id) => !ids.has(id));
}

function isEquality(node: Expression): boolean {
  return node.kind === 'compare' && node.operator === '=' && !isDeferred(node);
}

/** An outer join is an inner one on each side whose padded rows WHERE would reject. */
function simplified({ type, parts }: Join, where: readonly Expression[]): JoinType {
  const present = type === 'inner' ? [] : where.flatMap((conjunct) => presentIf(conjunct));
  const [left, right] = parts.map(({ ids }) => present.some((id) => ids.has(id)));
  const keepsLeft = (type === 'left' || type === 'full') && !right;
  const keepsRight = (type === 'right' || type === 'full') && !left;
  return keepsLeft ? (keepsRight ? 'full' : 'left') : keepsRight ? 'right' : 'inner';
}

/** Builds the joins of a FROM, and applies each conjunct as early as it may be. */
export class Joins {
  constructor(private readonly context: Context) {}

  build(tree: Tree, where: readonly Expression[]): Relation {
    if (tree.kind === 'leaf') return restrict(this.context, tree.relation, where);
    this.context.graph.spend(where.length);
    const type = simplified(tree, where);
    return type === 'inner' ? this.inner(tree, where) : this.outer(type, tree, where);
  }

  /** Whether a conjunct may meet rows that a join would drop. Of those that take an operator, only expiry gains. */
  private moves(conjunct: Expression): boolean {
    const plain = this.context.clock.expires(conjunct) ? conjunct.operands[0].operands[0] : conjunct;
    return !mayFail(plain) && !isDeferred(plain);
  }

  /** Inner joins that adjoin are one list of items and one of conjuncts, whether ON or WHERE holds them. */
  private inner(tree: Join, where: readonly Expression[]): Relation {
    const items: { tree: Tree; at: number; own: Expression[] }[] = [];
    const lists: (readonly Expression[])[] = [];
    const gather = ({ parts, on, at }: Join): void => {
      for (const part of parts) {
        if (part.kind === 'join' && part.type === 'inner') gather(part);
        else items.push({ tree: part, at: on.length > 0 || part.kind === 'join' ? at : part.at, own: [] });
      }
      lists.push(on);
    };
    gather(tree);
    const conjuncts = [...lists.flat(), ...where];
    this.context.graph.spend(conjuncts.length * items.length);

    // An equality that may fail is computed below the join, so what guards it must go there too.
    const guarding = items.map(({ tree: item }) =>
      conjuncts.findLastIndex(
        (each) =>
          isEquality(each) &&
          !within(each, item) &&
          each.operands.some((side) => within(side, item) && mayFail(side)),
      ),
    );
    let shared = conjuncts.filter((conjunct, n) => {
      const moves = this.moves(conjunct);
      const home = items.find((item, k) => (moves || n < guarding[k]) && within(conjunct, item.tree));
      home?.own.push(conjunct);
      return !home;
    });

    const waiting = items.map(({ tree: item, at, own }) => ({ relation: this.build(item, own), at }));
    let [{ relation: joined }] = waiting.splice(0, 1);
    while (waiting.length > 0) {
      const [{ relation }] = waiting.splice(this.next(joined, waiting, shared), 1);
      const sides = [joined, relation] as const;
      const here = new Set(
        shared.filter((conjunct) => {
          if (isDeferred(conjunct) || reads(conjunct, (id) => !sides.some(({ columns }) => columns.has(id))))
            return false;
          return !mayFail(conjunct) || equalityOf(conjunct, sides);
        }),
      );
      joined = join(this.context.graph, 'inner', sides, [...here]);
      shared = shared.filter((conjunct) => !here.has(conjunct));
    }
    return restrict(this.context, joined, shared);
  }

  /** The first item that an equality links to those joined so far, or else one that needs none. */
  private next(
    joined: Relation,
    waiting: readonly { relation: Relation; at: number }[],
    shared: readonly Expression[],
  ): number {
    const links = shared.filter(
      (each) => isEquality(each) && each.operands.some((side) => readsOnly(side, joined)),
    );
    const linked = waiting.findIndex(({ relation }) => {
      this.context.graph.spend(links.length);
      return links.some((link) => equalityOf(link, [joined, relation]));
    });
    if (linked >= 0 || joined.key.length === 0) return Math.max(0, linked);
    const lone = waiting.findIndex(({ relation }) => relation.key.length === 0);
    if (lone < 0) throw noEquality(waiting[0].at);
    return lone;
  }

  private outer(type: JoinType, { parts, on, at }: Join, where: readonly Expression[]): Relation {
    // WHERE may go below the side whose rows are all kept, and ON below the other.
    const kept = type === 'left' ? 0 : 1;
    const pushed: Expression[][] = [[], []];
    const push = (conjuncts: readonly Expression[], side: number): Expression[] =>
      conjuncts.filter((conjunct) => {
        const goes = type !== 'full' && this.moves(conjunct) && within(conjunct, parts[side]);
        if (goes) pushed[side].push(conjunct);
        return !goes;
      });
    const [above, between] = [push(where, kept), push(on, 1 - kept)];
    const sides: [Relation, Relation] = [this.build(parts[0], pushed[0]), this.build(parts[1], pushed[1])];
    const conjuncts = between.map((conjunct) => this.supplyBelow(conjunct, sides, at));
    const needsEquality = sides.every(({ key }) => key.length > 0);
    if (needsEquality && !conjuncts.some((conjunct) => equalityOf(conjunct, sides))) throw noEquality(at);
    return restrict(this.context, join(this.context.graph, type, sides, conjuncts), above);
  }

  /** The ON of an outer join cannot wait until after it, so one of the sides must supply what it defers. */
  private supplyBelow(conjunct: Expression, sides: [Relation, Relation], at: number): Expression {
    return this.context.deferrals.replace(conjunct, true, (supplier, operands, use) => {
      const ids = operands.flatMap((operand) => columnsRead(use.guard(operand)));
      const [left, right] = sides.map(({ columns }) => ids.some((id) => columns.has(id)));
      if (left && right) {
        const what =
          'in the ON of an outer join, a subquery or a comparison with now() that reads both sides';
        throw unsupported(what, at, 'Let it read one side, or move it to WHERE.');
      }
      const side = right ? 1 : 0;
      const [extended, value] = supplier(sides[side], operands, use);
      sides[side] = extended;
      return value;
    });
  }
}
