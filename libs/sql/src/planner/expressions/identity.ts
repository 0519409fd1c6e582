import { tagOf } from '../../../../data/src/index.js';
import type { Expression } from '../../expression.js';

function serialize(value: unknown): string {
  return JSON.stringify(value, (_, part: unknown) => {
    if (typeof part === 'number') return Object.is(part, -0) ? 'n-0' : `n${part}`;
    if (typeof part === 'bigint' || typeof part === 'string') return `${(typeof part)[0]}${part}`;
    return tagOf(part) === 'Set' ? [...(part as Set<unknown>)] : part;
  });
}

function detailOf(node: Expression): string | number {
  if (node.kind === 'column') return node.lane;
  if (node.kind === 'constant') return serialize(node.value);
  if (node.kind === 'parameter') return node.index;
  if (node.kind === 'call') return node.routine;
  return node.kind === 'compare' ? node.operator : '';
}

/** Numbers expressions so that two have one number just if they are written alike. */
export class Identities {
  private readonly byText = new Map<string, number>();
  private readonly byNode = new WeakMap<Expression, number>();

  of(node: Expression): number {
    let identity = this.byNode.get(node);
    if (identity !== undefined) return identity;
    const operands = node.operands.map((operand) => this.of(operand));
    const text = `${node.kind} ${node.type} ${operands.join()} ${'id' in node ? node.id : detailOf(node)}`;
    identity = this.byText.get(text) ?? this.byText.size;
    this.byText.set(text, identity);
    this.byNode.set(node, identity);
    return identity;
  }
}
