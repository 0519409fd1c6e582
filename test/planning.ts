// Plans SQL against a few sources, for the specs of libs/sql. Each plan is checked against what operators rely on.
import { expect } from '@jest/globals';
import assert from 'node:assert/strict';
import { parseOptions, RingsideError, Schema, sourceSpec, VIEW_RULES } from '../libs/data/src/index.js';
import { Script, sourceInput, type Input, type PlannedView } from '../libs/sql/src/index.js';
import { placeFields, type Expression, type Field, type ViewPlan } from '../libs/sql/src/runtime.js';

const SOURCES = `
  CREATE SOURCE orders (id int PRIMARY KEY, customer bigint, total numeric(12,2) NOT NULL, qty int NOT NULL,
    "userId" int, note text, at timestamp NOT NULL);
  CREATE SOURCE customers (id bigint PRIMARY KEY, name text NOT NULL, doc jsonb, since timestamp NOT NULL);
  CREATE SOURCE trades (symbol text NOT NULL, price float8, qty int, ts timestamp NOT NULL, seen timestamp,
    WATERMARK FOR ts AS ts - INTERVAL '5 seconds');
  CREATE SOURCE quotes (symbol text NOT NULL, bid real, ts timestamp NOT NULL, WATERMARK FOR ts AS ts);
  CREATE SOURCE clicks (page text NOT NULL, ts timestamp NOT NULL)`;

function checkLanes(node: Expression | undefined, fields: readonly Field[]): void {
  assert.notEqual(node?.kind, 'parameter');
  if (node?.kind === 'column') {
    const field = fields.find(({ lane }) => lane === node.lane);
    assert.equal(field?.type, node.type);
    assert.equal(node.nullLane, node.nullable ? field?.nullLane : 0);
  }
  for (const operand of node?.operands ?? []) checkLanes(operand, fields);
}

function checkPlan({ nodes, shape }: ViewPlan): void {
  const layout = (fields: readonly Field[]) => fields.map(({ type, nullable }) => [type, nullable]);
  for (const [n, node] of nodes.entries()) {
    assert.ok(node.inputs.every((input) => input < n));
    assert.ok(n === nodes.length - 1 || nodes.some(({ inputs }) => inputs.includes(n)));
    assert.ok(node.key?.every((column) => column < node.fields.length) ?? node.appendOnly);
    assert.deepEqual(node.fields, placeFields(node.fields));
    const inputs = node.inputs.map((input) => nodes[input].fields);
    if (node.kind === 'union')
      for (const fields of inputs) assert.deepEqual(layout(fields), layout(node.fields));
    if (node.kind === 'join') {
      checkLanes(node.condition, node.pair);
      for (const [left, right] of node.on) assert.equal(inputs[0][left].type, inputs[1][right].type);
    }
    if (node.kind !== 'select') continue;
    for (const expression of [node.condition, ...node.expressions]) checkLanes(expression, inputs[0]);
    assert.ok(node.expressions.every(({ type }, k) => type === node.fields[k].type));
  }
  assert.deepEqual(nodes.at(-1)?.fields, shape.fields);
}

let sources: Map<string, Input> | undefined;

function run(text: string, inputs: Map<string, Input>): PlannedView[] {
  const catalog = { find: ({ name }: { name: string }) => inputs.get(name), names: () => [...inputs.keys()] };
  return new Script('Owner', text).statements.flatMap((statement) => {
    if (statement.kind === 'createSource') {
      const { name, columns, key, watermark } = statement;
      const schema = new Schema(sourceSpec(name.name.replace(/\W/g, '_'), { columns, key }));
      inputs.set(name.name, sourceInput(schema, watermark?.column));
    }
    if (!('query' in statement)) return [];
    const name = 'name' in statement ? statement.name.name : 'explained';
    const retention = statement.options?.find((option) => option.name === 'retention')?.value;
    const planned = statement.query.plan(name, catalog, parseOptions('Owner', { retention }, VIEW_RULES));
    checkPlan(planned.plan);
    inputs.set(name, planned.input);
    return planned;
  });
}

export function sourceInputs(): Map<string, Input> {
  if (!sources) run(SOURCES, (sources = new Map()));
  return new Map(sources);
}

/** The views of a script, whose topics are added to `inputs`. */
export function planScript(text: string, inputs = sourceInputs()): PlannedView[] {
  return run(text, inputs);
}

export function errorOf(step: () => unknown): RingsideError {
  try {
    step();
  } catch (error) {
    if (error instanceof RingsideError) return error;
    throw error;
  }
  throw new Error('Nothing was thrown.');
}

/** The script is one line, with a `^` before the place that the error must show. */
export function expectRefusal(marked: string, code: string, words: string): void {
  const { message, ...error } = errorOf(() => planScript(`\n${marked.replace('^', '')}`));
  expect(message.split('\n')[0]).toContain(words);
  expect(error).toMatchObject({ code, details: { line: 2, column: marked.indexOf('^') + 1 } });
}
