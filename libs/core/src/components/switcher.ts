import { flag, parseOptions, RingsideError } from '../../../data/src/index.js';
import { atMost } from '../at-most.js';
import { Entry } from '../entry.js';
import { ReactionEntry } from '../reactions/reaction-entry.js';
import { markOf, whenPassed } from '../settling.js';
import { SourceEntry } from '../source-entry.js';
import { assertAlive } from '../statements/executor.js';
import { ViewEntry } from '../views/view-entry.js';
import type { ComponentKind } from './events.js';
import { dependentsOf, findComponent, type Component } from './lookup.js';
import { assertOpen, assertViewsCanStop, type ControlServices } from './services.js';

/** Starts, stops and removes components, in dependency order. */
export class Switcher {
  constructor(private readonly services: ControlServices) {}

  /** What it reads starts first, if that has been stopped. */
  async start(owner: string, kind: ComponentKind, reference: unknown): Promise<void> {
    const component = findComponent(owner, kind, reference, this.services);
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
  }

  async stop(owner: string, kind: ComponentKind, reference: unknown, options: unknown): Promise<void> {
    const { cascade } = parseOptions(owner, options, { cascade: flag });
    const component = findComponent(owner, kind, reference, this.services);
    const dependents = dependentsOf(component, this.services);
    // A view cannot run without one that it reads. Anything else only hears nothing for a while.
    const view = dependents.find((each) => each instanceof ViewEntry && !each.lifecycle.ended);
    if (kind === 'view' || (view && cascade)) assertViewsCanStop(owner, this.services);
    if (kind === 'view' && view && !cascade) throw inUse(owner, component, view, 'Stop');
    await this.stopAll(component, cascade ? dependents : []);
  }

  async remove(owner: string, kind: ComponentKind, reference: unknown, options: unknown): Promise<void> {
    const { builder, deployer, assembler, feeders, events } = this.services;
    const { cascade } = parseOptions(owner, options, { cascade: flag });
    const component = findComponent(owner, kind, reference, this.services);
    // A connector cannot run without one of its sources.
    const siblings = new Set<Component>(
      component instanceof SourceEntry ? component.fedTogether : [component],
    );
    const doomed = new Set([...siblings].flatMap((each) => [...dependentsOf(each, this.services), each]));
    const other = [...doomed].find((each) => each !== component);
    if (other && !cascade) throw inUse(owner, component, other, 'Remove', siblings.has(other));
    for (const each of doomed) {
      const reader = each instanceof Entry && feeders.readerOf(each, doomed);
      if (!reader) continue;
      const message = `${owner}: connector "${reader}" reads "${each.name}". Stop the source that it feeds first.`;
      throw new RingsideError('TOPIC_IN_USE', message, { topic: each.name });
    }
    for (const each of siblings) await this.stopAll(each, dependentsOf(each, this.services));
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
  }

  /** For one that has just been added, on which nothing is built yet. */
  turn(component: Component, on: boolean): Promise<void> {
    return on ? this.startOne(component) : this.stopOne(component);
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
    assertOpen('start()', this.services);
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
