import type { Expression, PlanNode, ViewPlan } from '../../sql/src/runtime.js';

export function lanesOfExpression(expression: Expression): Set<number> {
  const lanes = new Set<number>();
  const nodes = [expression];
  for (const node of nodes) {
    if (node.kind === 'column') lanes.add(node.lane);
    for (const operand of node.operands) nodes.push(operand);
  }
  return lanes;
}

function lanesReadBy(reader: PlanNode, { fields }: PlanNode): number[] {
  if (reader.kind === 'select') {
    const { condition, expressions } = reader;
    return [...expressions, ...(condition ? [condition] : [])].flatMap((each) => [
      ...lanesOfExpression(each),
    ]);
  }
  if (reader.kind !== 'aggregate' || reader.window?.kind === 'session') return fields.map(({ lane }) => lane);
  const ofCalls = reader.calls.flatMap(({ argument, filter, order }) => [
    argument,
    filter,
    ...order.map(({ column }) => column),
  ]);
  return [...reader.groups, reader.window?.column, ...ofCalls].flatMap((column) =>
    column === undefined ? [] : fields[column].lane,
  );
}

/** The lanes of a topic's columns whose values a plan looks at. What the others hold does not matter to it. */
export function lanesRead({ nodes }: ViewPlan, topic: string): number[] {
  return nodes.flatMap((scan, n) => {
    if (scan.kind !== 'scan' || scan.topic !== topic) return [];
    const own = n === nodes.length - 1 ? scan.fields : (scan.key ?? []).map((column) => scan.fields[column]);
    const readers = nodes.filter(({ inputs }) => inputs.includes(n));
    return [...own.map(({ lane }) => lane), ...readers.flatMap((reader) => lanesReadBy(reader, scan))];
  });
}
