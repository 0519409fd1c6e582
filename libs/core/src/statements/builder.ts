import { RingsideError } from '../../../data/src/index.js';
import type { Registry, Subscriber } from '../../../delivery/src/index.js';
import type { Catalog } from '../catalog.js';
import type { Feeders } from '../connectors/feeders.js';
import type { Entry, Surroundings } from '../entry.js';
import type { Feature } from '../module-options.js';
import { DEFAULT_SETTINGS, type ResolvedSettings, type SettingsLayer } from '../settings.js';
import { markOf, whenPassed } from '../settling.js';
import { SinkEntry } from '../sinks/sink-entry.js';
import { SourceEntry } from '../source-entry.js';
import { StartupHold } from '../startup-hold.js';
import type { Views } from '../views/views.js';
import { ViewEntry } from '../views/view-entry.js';
import type { LocalSequencer } from '../write/local.js';
import { Draft, type Action } from './draft.js';

export interface BuilderServices extends Surroundings {
  readonly root: Feature;
  readonly catalog: Catalog;
  readonly sequencer: LocalSequencer;
  readonly registry: Registry;
  readonly deployer: Views;
  readonly userOf: (topic: string) => string | undefined;
  readonly feeders: Feeders;
}

function isParkedOn({ inbox }: Subscriber, { topic }: Entry): boolean {
  return (
    topic.replication !== undefined && inbox.cursors.some(({ feed }) => feed.changes.schema === topic.schema)
  );
}

/** Makes and unmakes the catalog's topics. */
export class Builder {
  private lastView = 0;

  constructor(private readonly services: BuilderServices) {}

  draft(): Draft {
    return new Draft(this.services.catalog, this.services.userOf);
  }

  /** A module's topics keep all that is written to them until its handlers are bound. Views run once they are deployed. */
  build({ actions }: Pick<Draft, 'actions'>, feature?: Feature): { made: Entry[]; dropped: Entry[] } {
    const { catalog, events, feeders } = this.services;
    const [made, dropped]: Entry[][] = [[], []];
    for (const action of actions) {
      if (action.kind === 'drop') {
        const entry = catalog.get(action.name) as Entry;
        catalog.remove(entry);
        entry.drop();
        this.services.registry.forgetTopic(entry.topic);
        if (entry instanceof SourceEntry) feeders.forget(entry);
        events.emit(entry, { type: 'removed' });
        dropped.push(entry);
        continue;
      }
      const entry = this.make(action, feature);
      if (feature) entry.hold = new StartupHold(entry.topic);
      catalog.add(entry);
      events.emit(entry, { type: 'added' });
      made.push(entry);
    }
    return { made, dropped };
  }

  /** Has what has just been built run. What a cluster refuses is dropped again. */
  async deploy(made: readonly Entry[]): Promise<void> {
    try {
      await this.services.deployer.deploy();
    } catch (error) {
      const refused = made.filter(({ dropped }) => !dropped).reverse();
      await this.dispose(
        this.build({ actions: refused.map(({ name }) => ({ kind: 'drop', name })) }).dropped,
      );
      throw error;
    }
  }

  /** Several modules may list one topic, as long as they agree about its settings. */
  confirmSettings({ name, kind, settings }: Entry, feature: Feature): void {
    const own = this.ownSettings(name, feature, {});
    const option = (Object.keys(own) as (keyof ResolvedSettings)[]).find((key) => own[key] !== settings[key]);
    if (option === undefined) return;
    throw new RingsideError(
      'INVALID_OPTION',
      `${feature.owner}: another module lists ${kind} "${name}" with a different "${option}". ` +
        'Set it once, under `topics` in forRoot().',
      { [kind]: name, option },
    );
  }

  /** Lets what was written before a DROP arrive. Subscribers end once they have had it, which is not waited for. */
  async dispose(dropped: readonly Entry[]): Promise<void> {
    const { deployer, registry } = this.services;
    await deployer.flushTo(dropped.flatMap(({ kind, inputs }) => (kind === 'sink' ? inputs : [])));
    for (const entry of dropped) {
      const { topic, name } = entry;
      entry.dispose();
      const complete = (): void => {
        const readers = new Set<unknown>(topic.feed.cursors().map(({ reader }) => reader));
        for (const subscriber of registry.list())
          if (readers.has(subscriber) || isParkedOn(subscriber, entry)) subscriber.complete(name);
      };
      void whenPassed(markOf(topic), topic.settings.slowSubscriberTimeout).then(complete, complete);
    }
  }

  private make(action: Exclude<Action, { kind: 'drop' }>, feature: Feature | undefined): Entry {
    const { services } = this;
    const { catalog, root, logger, deployer } = services;
    const name =
      action.kind === 'source'
        ? action.spec.name
        : action.kind === 'sink'
          ? action.name
          : action.draft.planned.plan.shape.name;
    const own = this.ownSettings(name, feature, action.settings);
    const settings = { ...DEFAULT_SETTINGS, ...root.settings, ...own };
    if (action.kind === 'source') return new SourceEntry(action.spec, settings, services, services.sequencer);
    if (action.kind === 'sink') {
      const { waitStrategy } = { ...action.settings, ...root.topics.get(name), ...feature?.topics.get(name) };
      return new SinkEntry(name, catalog.get(action.from) as Entry, settings, waitStrategy, services);
    }
    const { plan, warnings } = action.draft.planned;
    for (const warning of warnings) logger.warn(`View "${name}": ${warning}`);
    const inputs = plan.inputs.map((input) => catalog.get(input) as Entry);
    return new ViewEntry(
      ++this.lastView,
      action.draft,
      settings,
      inputs,
      services,
      () => void deployer.deploy(),
    );
  }

  private ownSettings(name: string, feature: Feature | undefined, given: SettingsLayer): SettingsLayer {
    return {
      ...feature?.settings,
      ...given,
      ...this.services.root.topics.get(name),
      ...feature?.topics.get(name),
    };
  }
}
