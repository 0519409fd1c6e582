import type { PlanNode, SelectNode, ViewPlan } from '../../../sql/src/runtime.js';

/** Whether rows with one key come from rows with one key: its own has every column of its input's, unchanged. */
function keepsKey({ key = [], expressions }: SelectNode, input: PlanNode): boolean {
  const kept = key.map((column) => expressions[column]);
  return (
    input.key?.every((column) =>
      kept.some(
        (expression) => expression.kind === 'column' && expression.lane === input.fields[column].lane,
      ),
    ) ?? false
  );
}

/** Whether a key comes up in a step only as a retraction, an addition, or the one directly followed by the other. */
export function emitsPairs({ nodes }: ViewPlan, isView: (topic: string) => boolean): boolean {
  let node = nodes[nodes.length - 1];
  while (node.kind === 'select') {
    const input = nodes[node.inputs[0]];
    if (!keepsKey(node, input)) return false;
    node = input;
  }
  if (node.kind === 'scan') return isView(node.topic);
  return node.kind === 'aggregate' && node.window?.kind !== 'session';
}
