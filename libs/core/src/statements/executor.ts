import { preview, RingsideError, type Row } from '../../../data/src/index.js';
import { Script, type Statement } from '../../../sql/src/index.js';
import type { Catalog } from '../catalog.js';
import type { Entry } from '../entry.js';
import type { Views } from '../views/views.js';
import { threadFor } from '../views/topology.js';
import { ViewEntry } from '../views/view-entry.js';
import type { Builder } from './builder.js';
import { explainQuery, explainTopic, showColumns, showTopics } from './describe.js';
import type { Definition, Draft } from './draft.js';
import { parseWith, WITH_RULES } from './with-options.js';

export function isDefinitionStatement(statement: Statement): statement is Definition {
  return statement.kind !== 'show' && statement.kind !== 'explain';
}

export function assertAlive(
  owner: string,
  { name, lifecycle: { error } }: ViewEntry,
  news = 'has stopped',
): void {
  if (!error) return;
  const code = error instanceof RingsideError ? error.code : 'STOPPED';
  throw new RingsideError(
    code,
    `${owner}: view "${name}" ${news}: ${error.message}`,
    { view: name },
    { cause: error },
  );
}

/** Runs `Ringside.execute`. A script that is refused changes nothing. */
export class Executor {
  constructor(
    private readonly catalog: Catalog,
    private readonly builder: Builder,
    private readonly deployer: Views,
  ) {}

  async execute(sql: unknown): Promise<Row[]> {
    if (typeof sql !== 'string')
      throw new RingsideError('INVALID_SQL', `execute() takes SQL text, not ${preview(sql)}.`);
    const script = new Script('execute()', sql);
    const draft = this.builder.draft();
    let answer = (): Row[] => [];
    script.statements.forEach((statement, n, { length }) => {
      if (isDefinitionStatement(statement)) return draft.add(script, statement);
      if (n < length - 1) throw script.refusal(statement.at, 'only the last statement can give rows.');
      answer = this.prepare(script, statement, draft);
    });
    const { made, dropped } = this.builder.build(draft);
    if (draft.actions.length > 0) await this.builder.deploy(made);
    if (dropped.length > 0) await this.builder.dispose(dropped);
    for (const view of made)
      if (view instanceof ViewEntry) assertAlive('execute()', view, 'was created, but has stopped');
    return answer();
  }

  /** Checks a statement now, and answers it once those before it have taken effect. */
  private prepare(script: Script, statement: Exclude<Statement, Definition>, draft: Draft): () => Row[] {
    const { catalog } = this;
    const entryOf = (name: string): Entry => catalog.find(name, 'execute()');
    const asRows = (lines: string[]): Row[] => lines.map((plan) => ({ plan }));
    if (statement.kind === 'show') {
      if (statement.what !== 'columns') return () => showTopics(catalog, statement.what);
      const { name } = draft.require(script, statement.from);
      return () => showColumns(entryOf(name));
    }
    if ('target' in statement) {
      const { name } = draft.require(script, statement.target);
      return () => asRows(explainTopic(entryOf(name)));
    }
    const { retention } = parseWith(script, statement.options ?? [], WITH_RULES.view);
    const planned = draft.plan('query', statement.query, retention);
    return () => {
      const inputs = planned.plan.inputs.map(entryOf);
      const views = inputs.filter((input) => input instanceof ViewEntry);
      return asRows(explainQuery(planned, inputs, threadFor(views, catalog.views, this.deployer.threads)));
    };
  }
}
