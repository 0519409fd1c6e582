import {
  anything,
  flag,
  parseOptions,
  RingsideError,
  suggest,
  topicName,
  isDefinition,
  type SourceRef,
} from '../../../data/src/index.js';
import type { Catalog } from '../catalog.js';
import type { Membership } from '../cluster.js';
import type { Lifecycle } from '../component.js';
import { Entry } from '../entry.js';
import { parseFeature } from '../module-options.js';
import { ReactionEntry } from '../reactions/reaction-entry.js';
import { DERIVED_RULES, TOPIC_RULES } from '../settings.js';
import { markOf, whenPassed } from '../settling.js';
import { SourceEntry, specOf } from '../source-entry.js';
import type { Builder } from '../statements/builder.js';
import type { Views } from '../views/views.js';
import { ViewEntry } from '../views/view-entry.js';
import { Script } from '../../../sql/src/index.js';
import type { Feeders } from '../connectors/feeders.js';
import { atMost } from '../connectors/runner.js';
import type { Assembler } from './assembler.js';
import type { ComponentEvents, ComponentKind } from './events.js';

export type Component = Entry | ReactionEntry;

export interface ControlServices {
  readonly app: Lifecycle;
  readonly catalog: Catalog;
  readonly builder: Builder;
  readonly deployer: Views;
  readonly cluster: Membership | undefined;
  readonly assembler: Assembler;
  readonly feeders: Feeders;
  readonly events: ComponentEvents;
  /** How long a component may take to stop. */
  readonly grace: number;
}

export function stateOf(component: Component): Pick<Lifecycle, 'state' | 'error'> {
  if (component instanceof ReactionEntry) return component.supervisor;
  if (component instanceof SourceEntry) return component.status;
  return component instanceof ViewEntry ? component.lifecycle : stateOf(component.inputs[0]);
}

/** Adds, starts, stops and removes components while the app runs: one change at a time, in dependency order. */
export class Control {
  private last: Promise<unknown> = Promise.resolve();

  constructor(private readonly services: ControlServices) {}

  find(kind: ComponentKind, reference: unknown, owner: string): Component {
    const { catalog, assembler } = this.services;
    const name = topicName(reference, owner);
    const all: Component[] = kind === 'reaction' ? [...assembler.reactions.values()] : catalog.all;
    const ofKind = all.filter((each) => each.kind === kind);
    const found = ofKind.find((each) => each.name === name);
    if (found) return found;
    const hint = suggest(
      name,
      ofKind.map((each) => each.name),
    );
    throw new RingsideError('UNKNOWN_COMPONENT', `${owner}: there is no ${kind} "${name}". ${hint}`, {
      [kind]: name,
    });
  }

  addSources(references: unknown, options: unknown): Promise<void> {
    const owner = 'SourceManager.add()';
    return this.inTurn(owner, async () => {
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
      this.assertOpen(owner);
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
      await Promise.all(made.map((source) => (start ? this.startOne(source) : this.stopOne(source))));
    });
  }

  addView(definition: unknown, options: unknown): Promise<void> {
    const owner = 'ViewManager.add()';
    return this.inTurn(owner, async () => {
      const { builder } = this.services;
      const { start = true, ...settings } = parseOptions(owner, options, { ...DERIVED_RULES, start: flag });
      if (!start) this.assertViewsCanStop(owner);
      const [view] = parseFeature(owner, { views: [definition] }).views;
      this.assertNew(owner, [view.name]);
      const draft = builder.draft();
      draft.addDefinition(
        view,
        Script.query(`View "${view.name}"`, view.sql),
        `View "${view.name}"`,
        settings,
      );
      const [entry] = builder.build(draft).made as ViewEntry[];
      if (!start) entry.pause();
      await builder.deploy([entry]);
      assertAlive(owner, entry);
    });
  }

  addReaction(reaction: unknown, options: unknown): Promise<string> {
    const owner = 'ReactionManager.add()';
    return this.inTurn(owner, async () => {
      const { assembler } = this.services;
      const { start = true } = parseOptions(owner, options, { start: flag });
      const feature = parseFeature(owner, { reactions: [reaction] });
      const [entry] = assembler.addReactions(assembler.partsOf(feature));
      await (start ? this.startOne(entry) : this.stopOne(entry));
      return entry.name;
    });
  }

  /** What it reads starts first, if that has been stopped. */
  start(kind: ComponentKind, reference: unknown): Promise<void> {
    const owner = `start()`;
    return this.inTurn(owner, async () => {
      const component = this.find(kind, reference, owner);
      const needed = new Set<Component>();
      const visit = (each: Component): void => {
        each.inputs.forEach(visit);
        needed.add(each);
      };
      visit(component);
      const isDown = (each: Component): boolean =>
        each instanceof SourceEntry ? each.stopped : each instanceof ViewEntry && each.lifecycle.ended;
      for (const each of needed) if (each === component || isDown(each)) await this.startOne(each);
      if (component instanceof ViewEntry) assertAlive(owner, component);
    });
  }

  stop(kind: ComponentKind, reference: unknown, options: unknown): Promise<void> {
    const owner = `stop()`;
    return this.inTurn(owner, async () => {
      const { cascade } = parseOptions(owner, options, { cascade: flag });
      const component = this.find(kind, reference, owner);
      const dependents = this.dependentsOf(component);
      // A view cannot run without one that it reads. Anything else only hears nothing for a while.
      const view = dependents.find((each) => each instanceof ViewEntry && !each.lifecycle.ended);
      if (kind === 'view' || (view && cascade)) this.assertViewsCanStop(owner);
      if (kind === 'view' && view && !cascade) throw inUse(owner, component, view, 'Stop');
      await this.stopAll(component, cascade ? dependents : []);
    });
  }

  remove(kind: ComponentKind, reference: unknown, options: unknown): Promise<void> {
    const owner = `remove()`;
    return this.inTurn(owner, async () => {
      const { builder, deployer, assembler, feeders, events } = this.services;
      const { cascade } = parseOptions(owner, options, { cascade: flag });
      const component = this.find(kind, reference, owner);
      // A connector cannot run without one of its sources.
      const siblings = new Set<Component>(
        component instanceof SourceEntry ? component.fedTogether : [component],
      );
      const doomed = new Set([...siblings].flatMap((each) => [...this.dependentsOf(each), each]));
      const other = [...doomed].find((each) => each !== component);
      if (other && !cascade) throw inUse(owner, component, other, 'Remove', siblings.has(other));
      for (const each of doomed) {
        const reader = each instanceof Entry && feeders.readerOf(each, doomed);
        if (!reader) continue;
        const message = `${owner}: connector "${reader}" reads "${each.name}". Stop the source that it feeds first.`;
        throw new RingsideError('TOPIC_IN_USE', message, { topic: each.name });
      }
      for (const each of siblings) await this.stopAll(each, this.dependentsOf(each));
      for (const each of doomed) {
        if (!(each instanceof ReactionEntry)) continue;
        assembler.reactions.delete(each.name);
        each.subscriber.cancel();
        events.emit(each, { type: 'removed' });
      }
      const topics = [...doomed].filter((each) => each instanceof Entry && !each.dropped);
      const { dropped } = builder.build({ actions: topics.map(({ name }) => ({ kind: 'drop', name })) });
      await deployer.deploy();
      await builder.dispose(dropped);
    });
  }

  /** Resolves once it is past its start and its bootstrap. Rejects if it fails first, or is stopped. */
  ready(kind: ComponentKind, reference: unknown): Promise<void> {
    return new Promise((resolve, reject) => {
      const component = this.find(kind, reference, 'ready()');
      const check = (): void => {
        const { state, error } = stateOf(component);
        if (state === 'starting') return;
        unobserve();
        const hasFinished =
          state === 'stopped' &&
          this.services.app.state === 'running' &&
          component instanceof SourceEntry &&
          !component.stopped &&
          !component.topic.held;
        if (state === 'running' || hasFinished) resolve();
        else
          reject(
            error ?? new RingsideError('STOPPED', `ready(): ${kind} "${component.name}" has been stopped.`),
          );
      };
      let unobserve = (): void => undefined;
      unobserve = this.services.events.observe({
        next: ({ name }) => name === component.name && check(),
        complete: check,
      });
      check();
    });
  }

  /** All that is built on it, each before what it reads. */
  private dependentsOf(component: Component): Component[] {
    if (component instanceof ReactionEntry) return [];
    const { catalog, assembler } = this.services;
    const family = component.family();
    const reactions = [...assembler.reactions.values()].filter(({ inputs }) =>
      inputs.some((each) => family.includes(each)),
    );
    return [
      ...reactions,
      ...catalog.all.filter((each) => each !== component && family.includes(each)).reverse(),
    ];
  }

  /** Nothing more comes in, what has come in passes through, and then the rest stop. */
  private async stopAll(component: Component, dependents: readonly Component[]): Promise<void> {
    const { deployer, grace } = this.services;
    if (component instanceof SourceEntry) await this.stopOne(component);
    if (component instanceof Entry && (dependents.length > 0 || component instanceof ViewEntry)) {
      const family = component.family();
      const passed = deployer.flushTo(family).then(async () => {
        if (dependents.length > 0) await Promise.all(family.map(({ topic }) => whenPassed(markOf(topic))));
      });
      await atMost(grace, passed);
    }
    for (const each of [...dependents, component]) await this.stopOne(each);
  }

  private async startOne(component: Component): Promise<void> {
    const { deployer, app } = this.services;
    this.assertOpen('start()');
    const isEarly = app.state === 'starting';
    if (component instanceof SourceEntry) component.start(isEarly);
    else if (component instanceof ReactionEntry) component.supervisor[isEarly ? 'arm' : 'start']();
    else if (component instanceof ViewEntry && component.lifecycle.ended) {
      await deployer.deploy();
      component.resume();
      await deployer.deploy();
    }
  }

  private async stopOne(component: Component): Promise<void> {
    const { deployer, grace } = this.services;
    if (component instanceof ViewEntry) {
      component.pause();
      await deployer.deploy();
    } else if (component instanceof SourceEntry || component instanceof ReactionEntry)
      await component.stop(grace);
  }

  private assertViewsCanStop(owner: string): void {
    if (!this.services.cluster) return;
    const message = `${owner}: a view of a cluster runs for all its replicas, so one of them cannot stop it. Remove it instead.`;
    throw new RingsideError('TOPIC_IN_USE', message);
  }

  private assertNew(owner: string, names: readonly string[]): void {
    const taken = names.find((name, n) => this.services.catalog.has(name) || names.indexOf(name) < n);
    if (taken)
      throw new RingsideError('INVALID_DEFINITION', `${owner}: there is already a topic "${taken}".`, {
        topic: taken,
      });
  }

  private assertOpen(owner: string): void {
    const { state } = this.services.app;
    if (state !== 'starting' && state !== 'running')
      throw new RingsideError('CLOSED', `${owner}: the app is closing.`);
  }

  private inTurn<T>(owner: string, change: () => Promise<T>): Promise<T> {
    const done = this.last.then(() => {
      this.assertOpen(owner);
      return change();
    });
    this.last = done.catch(() => undefined);
    return done;
  }
}

function assertAlive(owner: string, { name, lifecycle: { error } }: ViewEntry): void {
  if (!error) return;
  const code = error instanceof RingsideError ? error.code : 'STOPPED';
  throw new RingsideError(
    code,
    `${owner}: view "${name}" has stopped: ${error.message}`,
    { view: name },
    { cause: error },
  );
}

function inUse(
  owner: string,
  component: Component,
  other: Component,
  verb: string,
  isSibling = false,
): RingsideError {
  const reason = isSibling ? 'is fed together with' : 'is built on';
  const advice = isSibling
    ? 'Pass { cascade: true } to remove both.'
    : `${verb} that first, or pass { cascade: true }.`;
  return new RingsideError(
    'TOPIC_IN_USE',
    `${owner}: ${other.kind} "${other.name}" ${reason} "${component.name}". ${advice}`,
    { topic: component.name },
  );
}
