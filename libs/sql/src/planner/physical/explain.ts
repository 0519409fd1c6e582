import type { Expression } from '../../expression.js';
import type { Field } from '../../plan/fields.js';
import type { AggregateNode, JoinNode, PlanNode, SortKey } from '../../plan/plan.js';
import { routineOf } from '../../routines/catalog.js';
import { isScalar, spelling } from '../../types.js';
import { textFormOf } from '../../values/text-forms.js';
import type { State } from './state.js';

/** Past these, an expression or a list is cut short, and the tree is indented no further. */
const MAX_TEXT = 160;
const MAX_INDENT = 40;

function cut(text: string): string {
  return text.length > MAX_TEXT ? `${text.slice(0, MAX_TEXT)}…` : text;
}

function print(node: Expression, nested = false): string {
  const parts = node.operands.slice(0, MAX_TEXT).map((operand) => print(operand, true));
  const infix = (operator: string): string =>
    cut(nested ? `(${parts.join(` ${operator} `)})` : parts.join(` ${operator} `));
  switch (node.kind) {
    case 'column':
      return node.name;
    case 'constant': {
      if (node.value === null || !isScalar(node.type)) return node.value === null ? 'NULL' : '…';
      const text = cut(textFormOf(node.type)[1](node.value)).replace(/\p{Cc}/gu, ' ');
      return /^(-?[\d.]+|true|false)$/.test(text) && node.type !== 'text' ? text : `'${text}'`;
    }
    case 'call': {
      const { name } = routineOf(node.routine);
      if (name === `:${node.type}`) return `${parts[0]}::${spelling(node.type)}`;
      return /^[:\w]/.test(name) || parts.length < 2
        ? cut(`${name.replace(':', '')}(${parts.join(', ')})`)
        : infix(name);
    }
    case 'compare':
      return infix(node.operator);
    case 'and':
    case 'or':
    case 'in':
      return infix(node.kind.toUpperCase());
    case 'not':
      return `NOT ${parts[0]}`;
    case 'isNull':
    case 'isTrue':
      return `${parts[0]} IS ${node.kind.slice(2).toUpperCase()}`;
    default:
      return cut(`${node.kind}(${parts.join(', ')})`);
  }
}

function duration(milliseconds: number): string {
  const units = Object.entries({ d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000 });
  const [unit, size] = units.find(([, each]) => milliseconds !== 0 && milliseconds % each === 0) ?? ['ms', 1];
  return `${milliseconds / size}${unit}`;
}

function list(fields: readonly Field[], columns: readonly number[]): string {
  return cut(columns.map((column) => fields[column].name).join(', '));
}

function sorting(fields: readonly Field[], order: readonly SortKey[]): string {
  return cut(
    order.map(({ column, descending }) => fields[column].name + (descending ? ' DESC' : '')).join(', '),
  );
}

function aggregation({ groups, window, calls }: AggregateNode, fields: readonly Field[]): string {
  const by = groups.map((column) => fields[column].name);
  if (window) {
    const hop =
      window.kind === 'hop' && (window.slide === window.size ? [window.size] : [window.slide, window.size]);
    const name = hop ? (hop.length === 1 ? 'TUMBLE' : 'HOP') : 'SESSION';
    const lengths = window.kind === 'session' ? [window.gap] : hop || [];
    by.unshift(`${name}(${[fields[window.column].name, ...lengths.map(duration)].join(', ')})`);
  }
  const results = calls.map(({ name, argument, distinct }) => {
    return `${name}(${distinct ? 'DISTINCT ' : ''}${argument === undefined ? '*' : fields[argument].name})`;
  });
  const head = calls.length > 0 ? `Aggregate ${cut(results.join(', '))}` : 'Distinct';
  return (
    head + (by.length > 0 ? ` by ${cut(by.join(', '))}` : '') + (window?.emit === 'close' ? ', on close' : '')
  );
}

function joining({ type, on, condition }: JoinNode, [left, right]: readonly (readonly Field[])[]): string {
  const tests = on.map(([a, b]) => `${left[a].name} = ${right[b].name}`);
  const head = `${type[0].toUpperCase()}${type.slice(1)} join`;
  return (
    head +
    (on.length > 0 ? ` on ${cut(tests.join(', '))}` : '') +
    (condition ? ` where ${print(condition)}` : '')
  );
}

/** What a node does, in one line. */
export function titleOf(node: PlanNode, nodes: readonly PlanNode[]): string {
  const inputs = node.inputs.map((input) => nodes[input].fields);
  const [fields] = inputs;
  switch (node.kind) {
    case 'scan':
      return `Scan ${node.topic}`;
    case 'single':
      return 'One row';
    case 'union':
      return 'Union all';
    case 'select': {
      const columns = node.expressions.map((value, n) => {
        const [text, { name }] = [print(value), node.fields[n]];
        return text === name ? name : `${text} AS ${name}`;
      });
      return `Select ${cut(columns.join(', ')) || 'no column'}${node.condition ? ` where ${print(node.condition)}` : ''}`;
    }
    case 'deadline':
      return `Deadline ${fields[node.column].name} ${node.inclusive ? '<=' : '<'} ${node.time === 'now' ? 'now()' : 'the watermark'}`;
    case 'aggregate':
      return aggregation(node, fields);
    case 'join':
      return joining(node, inputs);
    case 'top': {
      const range = `${node.limit === Infinity ? 'all' : node.limit}${node.offset > 0 ? ` after ${node.offset}` : ''}`;
      const per = node.partition.length > 0 ? ` per ${list(fields, node.partition)}` : '';
      return `Top ${range}${per}${node.order.length > 0 ? ` by ${sorting(fields, node.order)}` : ''}`;
    }
  }
}

export function withState(title: string, state: State | undefined): string {
  return state ? `${title}: holds ${state.holds}; ${state.fate}` : title;
}

/** The nodes as a tree under the last. One that several read is numbered, and shown in full only once. */
export function treeOf(nodes: readonly PlanNode[], titles: readonly string[]): string[] {
  const readers = nodes.map(() => 0);
  for (const input of nodes.flatMap(({ inputs }) => inputs)) readers[input]++;
  const numbers = new Map<number, number>();
  const lines: string[] = [];
  const pending = [[nodes.length - 1, 1]];
  for (let next = pending.pop(); next; next = pending.pop()) {
    const [node, depth] = next;
    const indent = '  '.repeat(Math.min(depth, MAX_INDENT));
    if (numbers.has(node)) {
      lines.push(`${indent}[${numbers.get(node)}] again`);
      continue;
    }
    if (readers[node] > 1) numbers.set(node, numbers.size + 1);
    lines.push(indent + (readers[node] > 1 ? `[${numbers.size}] ` : '') + titles[node]);
    for (const input of nodes[node].inputs.toReversed()) pending.push([input, depth + 1]);
  }
  return lines;
}
