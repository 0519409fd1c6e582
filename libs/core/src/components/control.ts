import { Adder } from './adder.js';
import type { ComponentKind } from './events.js';
import { whenReady } from './readiness.js';
import { assertOpen, type ControlServices } from './services.js';
import { Switcher } from './switcher.js';

/** What the managers call. It makes their changes one at a time, in the order of the calls. */
export class Control {
  private readonly switcher: Switcher;
  private readonly adder: Adder;
  private last: Promise<unknown> = Promise.resolve();

  constructor(private readonly services: ControlServices) {
    this.switcher = new Switcher(services);
    this.adder = new Adder(services, this.switcher);
  }

  addSources(references: unknown, options: unknown): Promise<void> {
    return this.inTurn('SourceManager.add()', (owner) => this.adder.addSources(owner, references, options));
  }

  addView(definition: unknown, options: unknown): Promise<void> {
    return this.inTurn('ViewManager.add()', (owner) => this.adder.addView(owner, definition, options));
  }

  addReaction(reaction: unknown, options: unknown): Promise<string> {
    return this.inTurn('ReactionManager.add()', (owner) => this.adder.addReaction(owner, reaction, options));
  }

  start(kind: ComponentKind, reference: unknown): Promise<void> {
    return this.inTurn('start()', (owner) => this.switcher.start(owner, kind, reference));
  }

  stop(kind: ComponentKind, reference: unknown, options: unknown): Promise<void> {
    return this.inTurn('stop()', (owner) => this.switcher.stop(owner, kind, reference, options));
  }

  remove(kind: ComponentKind, reference: unknown, options: unknown): Promise<void> {
    return this.inTurn('remove()', (owner) => this.switcher.remove(owner, kind, reference, options));
  }

  /** It changes nothing, and so takes no turn. */
  ready(kind: ComponentKind, reference: unknown): Promise<void> {
    return whenReady(kind, reference, this.services);
  }

  private inTurn<T>(owner: string, change: (owner: string) => Promise<T>): Promise<T> {
    const done = this.last.then(() => {
      assertOpen(owner, this.services);
      return change(owner);
    });
    this.last = done.catch(() => undefined);
    return done;
  }
}
