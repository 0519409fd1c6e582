import {
  anything,
  flag,
  isDefinition,
  parseOptions,
  RingsideError,
  topicName,
  type SourceRef,
} from '../../../data/src/index.js';
import { Script } from '../../../sql/src/index.js';
import { parseFeature } from '../module-options.js';
import { DERIVED_RULES, TOPIC_RULES } from '../settings.js';
import { specOf } from '../source-entry.js';
import { assertAlive } from '../statements/executor.js';
import type { ViewEntry } from '../views/view-entry.js';
import { assertOpen, assertViewsCanStop, type ControlServices } from './services.js';
import type { Switcher } from './switcher.js';

/** Adds components while the app runs. */
export class Adder {
  constructor(
    private readonly services: ControlServices,
    private readonly switcher: Switcher,
  ) {}

  async addSources(owner: string, references: unknown, options: unknown): Promise<void> {
    const { assembler, builder } = this.services;
    const rules = { ...TOPIC_RULES, connector: anything, bootstrap: anything, start: flag };
    const { connector, bootstrap, start = true, ...settings } = parseOptions(owner, options, rules);
    const listed = [references].flat() as SourceRef[];
    const names = listed.map((source) => topicName(source, owner));
    const feature = parseFeature(owner, {
      sources: listed.filter(isDefinition),
      connectors: connector ? [connector] : [],
      bootstrap: bootstrap ? [bootstrap] : [],
    });
    this.assertNew(owner, names);
    const parts = assembler.partsOf(feature);
    const fed = [...parts.connectors, ...parts.providers].flatMap(({ sources }) => [sources].flat());
    const stranger = fed.map((source) => topicName(source, owner)).find((name) => !names.includes(name));
    if (stranger)
      throw new RingsideError(
        'INVALID_OPTION',
        `${owner}: "${stranger}" is fed, but is not among the sources being added.`,
      );
    const known = [...feature.sources, ...(await assembler.describe(parts))];
    const actions = names.map((name) => {
      const definition = known.find((each) => each.name === name);
      if (definition) return { kind: 'source', spec: specOf(definition), settings } as const;
      throw new RingsideError(
        'INVALID_DEFINITION',
        `${owner}: "${name}" needs a definition, or a connector that describes it.`,
      );
    });
    assertOpen(owner, this.services);
    this.assertNew(owner, names);
    const { made } = builder.build({ actions });
    try {
      assembler.addFeeders(parts);
    } catch (error) {
      builder.build({ actions: names.map((name) => ({ kind: 'drop', name })) });
      throw error;
    }
    if (this.services.cluster) await builder.deploy(made);
    // In one turn, or a connector that they share could end in between and be started again.
    await Promise.all(made.map((source) => this.switcher.turn(source, start)));
  }

  async addView(owner: string, definition: unknown, options: unknown): Promise<void> {
    const { builder } = this.services;
    const { start = true, ...settings } = parseOptions(owner, options, { ...DERIVED_RULES, start: flag });
    if (!start) assertViewsCanStop(owner, this.services);
    const [view] = parseFeature(owner, { views: [definition] }).views;
    this.assertNew(owner, [view.name]);
    const draft = builder.draft();
    draft.addDefinition(view, Script.query(`View "${view.name}"`, view.sql), `View "${view.name}"`, settings);
    const [entry] = builder.build(draft).made as ViewEntry[];
    if (!start) entry.pause();
    await builder.deploy([entry]);
    assertAlive(owner, entry);
  }

  async addReaction(owner: string, reaction: unknown, options: unknown): Promise<string> {
    const { assembler } = this.services;
    const { start = true } = parseOptions(owner, options, { start: flag });
    const feature = parseFeature(owner, { reactions: [reaction] });
    const [entry] = assembler.addReactions(assembler.partsOf(feature));
    await this.switcher.turn(entry, start);
    return entry.name;
  }

  private assertNew(owner: string, names: readonly string[]): void {
    const taken = names.find((name, n) => this.services.catalog.has(name) || names.indexOf(name) < n);
    if (taken)
      throw new RingsideError('INVALID_DEFINITION', `${owner}: there is already a topic "${taken}".`, {
        topic: taken,
      });
  }
}
