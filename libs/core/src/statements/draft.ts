import {
  checkColumns,
  checkTopicName,
  RingsideError,
  Schema,
  sourceSpec,
  suggest,
  toCell,
  type ErrorCode,
  type SchemaSpec,
  type TopicKind,
  type ViewDefinition,
} from '../../../data/src/index.js';
import {
  Refusal,
  sourceInput,
  type Input,
  type Name,
  type PlannedView,
  type Query,
  type Script,
  type Statement,
} from '../../../sql/src/index.js';
import type { Catalog } from '../catalog.js';
import { columnMismatch, declarableType } from '../column-check.js';
import type { Entry } from '../entry.js';
import type { SettingsLayer } from '../settings.js';
import { ViewEntry, viewSchema, type ViewBackpressure, type ViewDraft } from '../views/view-entry.js';
import { parseWith, WITH_RULES } from './with-options.js';

export type Definition = Statement & { readonly kind: 'createSource' | 'createView' | 'createSink' | 'drop' };
type Of<Kind> = Statement & { readonly kind: Kind };
type Refuse = (reason: string, code?: ErrorCode) => never;

/** One step of a change to the catalog. It has been checked, and cannot fail. */
export type Action =
  | { readonly kind: 'source'; readonly spec: SchemaSpec; readonly settings: SettingsLayer }
  | { readonly kind: 'view'; readonly draft: ViewDraft; readonly settings: SettingsLayer }
  | { readonly kind: 'sink'; readonly name: string; readonly from: string; readonly settings: SettingsLayer }
  | { readonly kind: 'drop'; readonly name: string };

/** A topic as far as statements about it care, whether it exists or is about to. */
interface Known {
  readonly name: string;
  readonly kind: TopicKind;
  readonly reads: readonly string[];
  /** A sink cannot be queried. */
  readonly input?: () => Input;
  readonly backpressure?: ViewBackpressure;
  readonly stopped?: boolean;
}

interface ViewChoices {
  readonly retention?: number;
  readonly bootstrap?: boolean;
  readonly backpressure?: ViewBackpressure;
}

function knownSource(spec: SchemaSpec): Known {
  return {
    name: spec.name,
    kind: 'source',
    reads: [],
    input: () => sourceInput(new Schema(spec), spec.watermark?.column),
  };
}

function knownView({ planned, backpressure }: ViewDraft): Known {
  const { shape, inputs } = planned.plan;
  return { name: shape.name, kind: 'view', reads: inputs, input: () => planned.input, backpressure };
}

function known(entry: Entry): Known {
  if (entry instanceof ViewEntry) return { ...knownView(entry.draft), stopped: entry.lifecycle.ended };
  const { name, kind, inputs, topic } = entry;
  return kind === 'source' ? knownSource(topic.schema.spec) : { name, kind, reads: [inputs[0].name] };
}

/** A change to the catalog, checked whole before any of it is made. */
export class Draft {
  readonly actions: Action[] = [];
  /** What its actions add and, as `undefined`, remove. */
  private readonly changed = new Map<string, Known | undefined>();

  constructor(
    private readonly catalog: Catalog,
    /** The connector or reaction that writes or reads a topic, as in `connector "prices"`. */
    private readonly userOf: (topic: string) => string | undefined,
  ) {}

  /** An unquoted name also finds the one topic that differs from it only in case. */
  find({ name, quoted }: Name): Known | undefined {
    const exact = this.get(name);
    if (exact || quoted) return exact;
    const alike = this.names().filter((other) => other.toLowerCase() === name);
    return alike.length === 1 ? this.get(alike[0]) : undefined;
  }

  require(script: Script, name: Name): Known {
    const found = this.find(name);
    if (found) return found;
    throw script.refusal(
      name.at,
      `unknown topic "${name.name}". ${suggest(name.name, this.names())}`,
      'UNKNOWN_TOPIC',
    );
  }

  add(script: Script, statement: Definition): void {
    if (statement.kind === 'drop') return this.drop(script, statement);
    const { name, at } = statement.name;
    const refuse: Refuse = (reason, code = 'INVALID_DEFINITION') => {
      throw script.refusal(at, reason, code);
    };
    const taken = this.get(name);
    const sameKind = statement.kind.toLowerCase() === `create${taken?.kind}`;
    if (taken)
      return statement.ifNotExists && sameKind
        ? undefined
        : refuse(`there is already a ${taken.kind} "${name}".`);
    placing(refuse, () => checkTopicName(name));
    if (statement.kind === 'createSource') return this.addSource(script, statement, refuse);
    if (statement.kind === 'createSink') return this.addSink(script, statement);
    const { retention, bootstrap, backpressure, ...settings } = parseWith(
      script,
      statement.options,
      WITH_RULES.view,
    );
    const draft = this.draftView(name, statement.query, { retention, bootstrap, backpressure }, refuse);
    this.record({ kind: 'view', draft, settings }, knownView(draft));
  }

  addDefinition(definition: ViewDefinition, query: Query, owner: string, settings: SettingsLayer = {}): void {
    const { name, columns } = definition;
    const refuse: Refuse = (reason, code = 'INVALID_DEFINITION') => {
      throw new RingsideError(code, `${owner}: ${reason}`, { view: name });
    };
    const draft = { ...this.draftView(name, query, definition as ViewChoices, refuse), definition };
    const spec = viewSchema(draft.planned.plan.shape);
    const actual = spec.columns.slice(0, spec.visible);
    const undeclared = columns && actual.find((column) => !Object.hasOwn(columns, column.name));
    const mismatches = checkColumns(columns ?? {}, refuse).flatMap(
      (column) => columnMismatch(spec, column) ?? [],
    );
    if (undeclared) mismatches.push(`column "${undeclared.name}" is not declared.`);
    if (mismatches.length > 0) {
      const given = actual.map((column) => `${column.name}: '${declarableType(column.type)}'`).join(', ');
      refuse(`${mismatches[0]} The query gives { ${given} }.`, 'SCHEMA_MISMATCH');
    }
    this.record({ kind: 'view', draft, settings }, knownView(draft));
  }

  plan(name: string, query: Query, retention?: number): PlannedView {
    const find = (topic: Name): Input | undefined => {
      const found = this.find(topic);
      if (!found || found.input) return found?.input?.();
      throw new Refusal(
        `"${found.name}" is a sink, which no query can read. Read "${found.reads[0]}".`,
        topic.at,
      );
    };
    return query.plan(name, { find, names: () => this.names() }, { retention });
  }

  private get(name: string): Known | undefined {
    if (this.changed.has(name)) return this.changed.get(name);
    const entry = this.catalog.get(name);
    return entry && known(entry);
  }

  private names(): string[] {
    const all = new Set([...this.catalog.all.map(({ name }) => name), ...this.changed.keys()]);
    return [...all].filter((name) => !this.changed.has(name) || this.changed.get(name));
  }

  private record(action: Action, topic: Known): void {
    this.actions.push(action);
    this.changed.set(topic.name, topic);
  }

  private addSource(script: Script, statement: Of<'createSource'>, refuse: Refuse): void {
    const { name, columns, key, watermark, defaults } = statement;
    const { idleTimeout, ...settings } = parseWith(script, statement.options, WITH_RULES.source);
    if (idleTimeout && !watermark) refuse('idle_timeout needs a WATERMARK clause.', 'INVALID_OPTION');
    const spec = placing(refuse, () => {
      const plain = sourceSpec(name.name, {
        columns,
        key,
        watermark: watermark && { ...watermark, idleTimeout },
      });
      const full = {
        ...plain,
        columns: plain.columns.map((column) => ({ ...column, default: defaults.get(column.name) })),
      };
      const schema = new Schema(full);
      for (const column of schema.columns) if (column.fallback) toCell(schema, column, undefined, 0);
      return full;
    });
    this.record({ kind: 'source', spec, settings }, knownSource(spec));
  }

  private addSink(script: Script, { name: { name }, from, options }: Of<'createSink'>): void {
    const settings = parseWith(script, options, WITH_RULES.sink);
    const input = this.require(script, from);
    if (input.kind === 'sink')
      throw script.refusal(from.at, `"${input.name}" is a sink. Read "${input.reads[0]}".`);
    this.record(
      { kind: 'sink', name, from: input.name, settings },
      { name, kind: 'sink', reads: [input.name] },
    );
  }

  private draftView(name: string, query: Query, choices: ViewChoices, refuse: Refuse): ViewDraft {
    const planned = this.plan(name, query, choices.retention);
    const views = planned.plan.inputs
      .map((input) => this.get(input) as Known)
      .filter(({ kind }) => kind === 'view');
    const { bootstrap = true, backpressure = views[0]?.backpressure ?? 'block' } = choices;
    for (const view of views) {
      if (view.stopped)
        refuse(`view "${view.name}" has stopped. Start it first, or drop it and create it again.`, 'STOPPED');
      if (view.backpressure === backpressure) continue;
      const reason = `views that feed each other step together, so their backpressure must agree: "${view.name}" has`;
      refuse(
        `${reason} '${view.backpressure}', and "${name}" would have '${backpressure}'.`,
        'INVALID_OPTION',
      );
    }
    return { sql: query.text, planned, bootstrap, backpressure, retention: choices.retention };
  }

  private drop(script: Script, { what, names, ifExists, cascade }: Of<'drop'>): void {
    const found = names
      .filter((name) => !ifExists || this.find(name))
      .map((name) => ({ at: name.at, ...this.require(script, name) }));
    const doomed = new Set(found.map(({ name }) => name));
    const all = this.names().map((name) => this.get(name) as Known);
    for (const { name, kind, at } of found) {
      if (kind !== what) throw script.refusal(at, `"${name}" is a ${kind}. Use DROP ${kind.toUpperCase()}.`);
    }
    for (const name of doomed) {
      const { at } = found.find((each) => each.name === name) ?? found[0];
      const user = this.userOf(name);
      if (user) throw script.refusal(at, `"${name}" is in use by ${user}.`, 'TOPIC_IN_USE');
      for (const reader of all.filter(({ reads }) => reads.includes(name))) {
        const reason = `${reader.kind} "${reader.name}" reads "${name}". Drop it first, or add CASCADE.`;
        if (!cascade && !doomed.has(reader.name)) throw script.refusal(at, reason, 'TOPIC_IN_USE');
        doomed.add(reader.name);
      }
    }
    for (const name of doomed) {
      this.actions.push({ kind: 'drop', name });
      this.changed.set(name, undefined);
    }
  }
}

/** Gives the error of a check that knows no SQL its place in the script. */
function placing<T>(refuse: Refuse, check: () => T): T {
  try {
    return check();
  } catch (error) {
    if (!(error instanceof RingsideError)) throw error;
    return refuse(error.message, error.code === 'INVALID_ROW' ? 'INVALID_DEFINITION' : error.code);
  }
}
