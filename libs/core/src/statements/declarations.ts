import { RingsideError, type SourceDefinition, type ViewDefinition } from '../../../data/src/index.js';
import { Script, type Name } from '../../../sql/src/index.js';
import type { Catalog } from '../catalog.js';
import type { Feature } from '../module-options.js';
import { specOf } from '../source-entry.js';
import type { Builder } from './builder.js';
import type { Draft } from './draft.js';
import { isDefinitionStatement } from './executor.js';

interface Declaration {
  readonly feature: Feature;
  readonly name: string;
  readonly reads: readonly Name[];
  readonly addTo: (draft: Draft) => void;
}

/** The topics that modules list. Each is made as soon as what it reads is there, so their order does not matter. */
export class Declarations {
  private waiting: Declaration[] = [];
  private readonly names = new WeakMap<Feature, Set<string>>();

  constructor(
    private readonly catalog: Catalog,
    private readonly builder: Builder,
  ) {}

  /** Whether the module lists this topic. */
  lists(feature: Feature, name: string): boolean {
    return this.names.get(feature)?.has(name) ?? false;
  }

  add(feature: Feature): void {
    const { sources, views, sql, owner } = feature;
    this.addSources(sources, feature);
    for (const view of views) this.addView(view, feature);
    for (const text of sql) this.addScript(new Script(`${owner}, sql`, text), feature);
    this.makeReady();
  }

  addSources(sources: readonly SourceDefinition[], feature: Feature): void {
    for (const definition of sources) {
      this.list(feature, definition.name);
      if (!this.isKnown(definition, feature))
        this.builder.build(
          { actions: [{ kind: 'source', spec: specOf(definition), settings: {} }] },
          feature,
        );
    }
  }

  /** Every source has been listed, so a topic that still waits is refused for what it lacks. */
  finish(): void {
    this.makeReady();
    const waiting = this.waiting.splice(0);
    const draft = this.builder.draft();
    const isAwaited = ({ name }: Name): boolean =>
      waiting.some((other) => other.name.toLowerCase() === name.toLowerCase());
    waiting.find(({ reads }) => reads.some((name) => !draft.find(name) && !isAwaited(name)))?.addTo(draft);
    if (waiting.length === 0) return;
    const names = waiting.map(({ name }) => `"${name}"`).join(', ');
    throw new RingsideError(
      'INVALID_DEFINITION',
      `${waiting[0].feature.owner}: there is a cycle among the views ${names}.`,
    );
  }

  private addView(definition: ViewDefinition, feature: Feature): void {
    const owner = `View "${definition.name}"`;
    const query = Script.query(owner, definition.sql);
    this.wait({
      feature,
      name: definition.name,
      reads: query.topics,
      addTo: (draft) => this.isKnown(definition, feature) || draft.addDefinition(definition, query, owner),
    });
  }

  private addScript(script: Script, feature: Feature): void {
    for (const statement of script.statements) {
      if (!isDefinitionStatement(statement) || statement.kind === 'drop')
        throw script.refusal(
          statement.at,
          "a module's script takes only CREATE. Run other statements with execute().",
        );
      const reads =
        statement.kind === 'createView'
          ? statement.query.topics
          : statement.kind === 'createSink'
            ? [statement.from]
            : [];
      this.wait({
        feature,
        name: statement.name.name,
        reads,
        addTo: (draft) => draft.add(script, statement),
      });
    }
  }

  private isKnown(definition: SourceDefinition | ViewDefinition, feature: Feature): boolean {
    const known = this.catalog.has(definition.name);
    if (known) this.builder.confirmSettings(this.catalog.find(definition, feature.owner), feature);
    return known;
  }

  private list(feature: Feature, name: string): void {
    this.names.set(feature, (this.names.get(feature) ?? new Set<string>()).add(name));
  }

  private wait(declaration: Declaration): void {
    this.list(declaration.feature, declaration.name);
    this.waiting.push(declaration);
  }

  private makeReady(): void {
    for (;;) {
      const draft = this.builder.draft();
      const index = this.waiting.findIndex(({ reads }) => reads.every((name) => draft.find(name)));
      if (index < 0) return;
      const [{ addTo, feature }] = this.waiting.splice(index, 1);
      addTo(draft);
      this.builder.build(draft, feature);
    }
  }
}
