import type { Scheduler } from '../../../delivery/src/index.js';
import type { ComponentState } from '../component.js';

export type ComponentKind = 'source' | 'view' | 'reaction';

type Happening =
  | { readonly type: 'added' | 'removed' }
  | { readonly type: 'state'; readonly state: ComponentState; readonly error?: Error }
  | {
      readonly type: 'bootstrap';
      readonly phase: 'started' | 'progress' | 'completed' | 'failed';
      /** Loaded by this attempt so far. */
      readonly rows: number;
      readonly error?: Error;
    };

export type ComponentEvent = Happening & {
  readonly kind: ComponentKind;
  readonly name: string;
  /** Epoch milliseconds. */
  readonly timestamp: number;
};

export interface Observer {
  next(event: ComponentEvent): void;
  complete(): void;
}

/** Something with a state that others may watch. */
export interface Watched {
  readonly kind: string;
  readonly name: string;
}

/** Tells observers what happens to components, in order, and never within the call that caused it. */
export class ComponentEvents {
  private readonly observers = new Set<Observer>();
  private readonly states = new WeakMap<Watched, { state: ComponentState; error: Error | undefined }>();
  private closed = false;

  constructor(private readonly scheduler: Scheduler) {}

  observe(observer: Observer): () => void {
    if (this.closed) observer.complete();
    else this.observers.add(observer);
    return () => void this.observers.delete(observer);
  }

  emit({ kind, name }: Watched, happening: Happening): void {
    if (this.observers.size === 0 || kind === 'sink') return;
    const event = Object.freeze({
      kind: kind as ComponentKind,
      name,
      timestamp: this.scheduler.clock.now(),
      ...happening,
    });
    const observers = [...this.observers];
    this.scheduler.defer(() => {
      for (const observer of observers) if (this.observers.has(observer)) observer.next(event);
    });
  }

  /** Emits it if it is news. */
  report(component: Watched, { state, error }: { state: ComponentState; error?: Error }): void {
    const last = this.states.get(component);
    if (last?.state === state && last.error === error) return;
    this.states.set(component, { state, error });
    this.emit(component, { type: 'state', state, ...(error && { error }) });
  }

  async close(): Promise<void> {
    this.closed = true;
    await this.scheduler.flushed();
    for (const observer of this.observers) observer.complete();
    this.observers.clear();
  }
}
