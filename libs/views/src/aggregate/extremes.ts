import { laneTypeOf, ORDERINGS, type FieldType, type Scalar } from '../../../sql/src/runtime.js';
import { readJson } from '../../../sql/src/values/json.js';
import type { Term } from '../state/key-code.js';
import type { Part } from './part.js';
import { Treaps, LEFT, RIGHT, type Side } from './store/treaps.js';
import type { SlotStore } from './store/slot-store.js';
import { valueCell } from './store/value-cell.js';
import type { Workspace } from './store/workspace.js';

export interface Operand extends Term {
  readonly type: Scalar;
}

export interface OrderedOperand extends Operand {
  readonly descending: boolean;
  readonly nullsFirst: boolean;
}

/** Rows in an order, and what to show of the first or last. Without `shown` that is the one thing they are ordered by. */
export interface Ranking {
  readonly order: readonly OrderedOperand[];
  readonly shown?: Operand;
}

export interface Extreme extends Part {
  /** Meaningless if the group has no row in the ranking. */
  result(side: Side): Term;
}

/** Whether equal values of the field can look different, as 1.0 and 1.00 do. */
export function hasSpellings({ type, scale }: FieldType): boolean {
  return (
    type === 'real' || type === 'double' || type === 'interval' || (type === 'numeric' && scale === undefined)
  );
}

function spellingOrder(type: Scalar, a: string, b: string): string {
  if (type === 'numeric') return `${a}.length - ${b}.length`;
  if (type === 'interval') return `${a}.months - ${b}.months || ${a}.days - ${b}.days`;
  return type === 'real' || type === 'double'
    ? `(${a} === 0 ? Math.sign(1 / ${a}) - Math.sign(1 / ${b}) : 0)`
    : '0';
}

function valueOrder(space: Workspace, type: Scalar, a: string, b: string): string {
  const ordering = ORDERINGS[type];
  const native = `${a} < ${b} ? -1 : ${a} > ${b} ? 1`;
  if (!ordering) return `(${native} : 0)`;
  const read = type === 'json' ? space.bind(readJson) : '';
  const exact = `${a} === ${b} ? 0 : ${space.bind(ordering)}(${read}(${a}), ${read}(${b}))`;
  // Only NaN needs the call, which would box its floats.
  return type === 'real' || type === 'double' ? `(${native} : ${exact})` : `(${exact})`;
}

/** Code that is negative if `a` comes before `b`. */
function orderCode(
  space: Workspace,
  order: Ranking['order'],
  a: readonly Term[],
  b: readonly Term[],
): string {
  const steps = order.map(({ type, descending, nullsFirst, isNull }, n) => {
    const [low, high] = descending ? [b[n], a[n]] : [a[n], b[n]];
    const values = valueOrder(space, type, low.value, high.value);
    if (!isNull) return values;
    const sign = nullsFirst ? -1 : 1;
    return `(${a[n].isNull} ? (${b[n].isNull} ? 0 : ${sign}) : ${b[n].isNull} ? ${-sign} : ${values})`;
  });
  return `(${steps.join(' || ') || 0})`;
}

/** Code for whether `a` lies further to that side than `b`. Mostly one comparison of numbers settles it. */
function beatsCode(
  space: Workspace,
  { order }: Ranking,
  a: readonly Term[],
  b: readonly Term[],
  side: Side,
): string {
  const general = `${orderCode(space, order, a, b)} ${side === LEFT ? '<' : '>='} 0`;
  if (order.length === 0 || laneTypeOf(order[0].type) === 'object') return general;
  const [low, high] = order[0].descending === (side === LEFT) ? [b[0], a[0]] : [a[0], b[0]];
  const present = a[0].isNull ? `!${a[0].isNull} && !${b[0].isNull} && ` : '';
  return `(!(${present}${low.value} > ${high.value}) && ((${present}${low.value} < ${high.value}) || ${general}))`;
}

function cellsFor(store: SlotStore, { order, shown }: Ranking) {
  const operands: readonly Operand[] = shown ? [...order, shown] : order;
  const cells = operands.map(({ type, isNull }) => valueCell(store, type, isNull !== undefined));
  return {
    operands,
    read: (slot: string) => cells.map((cell) => cell.read(slot)),
    write: (slot: string, terms: readonly Term[]) =>
      cells.map((cell, n) => cell.write(slot, terms[n])).join(' '),
    shown: cells[cells.length - 1],
  };
}

/** For rows that are never retracted: it keeps only the best so far. */
export function bestPart(space: Workspace, groups: SlotStore, ranking: Ranking, side: Side): Extreme {
  const { operands, read, write, shown } = cellsFor(groups, ranking);
  const seen = groups.int();
  const offer = (terms: readonly Term[]): string => `
    if (${seen.at('slot')} === 0 || ${beatsCode(space, ranking, terms, read('slot'), side)}) {
      ${seen.at('slot')} = 1;
      ${write('slot', terms)}
    }`;
  return {
    update: offer(operands),
    merge: `if (${seen.at('from')} !== 0) { ${offer(read('from'))} }`,
    result: () => shown.read('slot'),
  };
}

/** An ordered multiset for each group, which serves both ends. */
export function multisetPart(space: Workspace, groups: SlotStore, ranking: Ranking): Extreme {
  const nodes = space.store();
  const treaps = new Treaps(nodes);
  const trees = space.bind(treaps);
  const { operands, read, write, shown } = cellsFor(nodes, ranking);
  const [rows, root] = [nodes.float(), groups.int().at('slot')];
  // Rows share a node only if they show the very same, so what is shown is something that a row still has. Even the key
  // can tie: a row whose retraction came late stays, beside the row that replaced it.
  const order = operands.map((operand) => ({ descending: false, nullsFirst: false, ...operand }));
  const { type, value, isNull = 'false' } = operands[operands.length - 1];
  const spelling = `(${isNull} ? 0 : ${spellingOrder(type, value, shown.read('node').value)})`;
  return {
    update: `
      let node = ${root}, parent = 0, side = ${LEFT};
      while (node !== 0) {
        const order = ${orderCode(space, order, operands, read('node'))} || ${spelling};
        if (order === 0) break;
        parent = node;
        side = order < 0 ? ${LEFT} : ${RIGHT};
        node = order < 0 ? ${treaps.left.at('node')} : ${treaps.right.at('node')};
      }
      if (node === 0) {
        node = ${nodes.name}.claim();
        ${write('node', operands)}
        ${root} = ${trees}.attach(${root}, parent, side, node);
      }
      if ((${rows.at('node')} += weight) === 0) {
        ${root} = ${trees}.detach(${root}, node);
        ${nodes.name}.release(node);
      }`,
    free: `${trees}.fell(${root});`,
    result: (side) => shown.read(`${trees}.edge(${root}, ${side})`),
  };
}
