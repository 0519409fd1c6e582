import type { Provider } from '@nestjs/common';
import { Observable } from 'rxjs';
import {
  topicName,
  type AddOptions,
  type AddSourceOptions,
  type AddViewOptions,
  type AnyReaction,
  type Batching,
  type CascadeOptions,
  type ChangeType,
  type Class,
  type ComponentEvent,
  type ComponentKind,
  type Engine,
  type EventType,
  type Reaction,
  type ReactionStatus,
  type SourceRef,
  type SourceStatus,
  type Topics,
  type ViewDefinition,
  type ViewStatus,
} from '../../core/src/index.js';
import { ENGINE } from './tokens.js';

/** Changes are made one at a time, in the order of their calls, and last until the app closes. */
abstract class Manager<Ref, Status> {
  /** What happens to components of this kind from now on. It completes when the app has closed. */
  abstract readonly events: Observable<ComponentEvent>;
  abstract list(): Status[];
  abstract get(component: Ref): Status | undefined;
  /** Starts what it reads, where that has been stopped, and then it. One in `error` is tried again at once. */
  abstract start(component: Ref): Promise<void>;
  /** Resolves once it is past its start and its bootstrap. Rejects if it fails or is stopped first. */
  abstract ready(component: Ref): Promise<void>;
  abstract stop(component: Ref, options?: CascadeOptions): Promise<void>;
  /** Refused while anything is built on it, unless `cascade` removes that too. */
  abstract remove(component: Ref, options?: CascadeOptions): Promise<void>;
}

/** A stopped source keeps its rows and takes no writes. Its connectors stop, and start again from their offsets. */
export abstract class SourceManager extends Manager<SourceRef, SourceStatus> {
  /** A source given by name must be described by its connector or its bootstrap provider. */
  abstract add(sources: SourceRef | readonly SourceRef[], options?: AddSourceOptions): Promise<void>;
}

/** A stopped view keeps its rows. When it starts again it is rebuilt from its inputs' tables, and emits the difference. */
export abstract class ViewManager extends Manager<ViewDefinition | string, ViewStatus> {
  abstract add(view: ViewDefinition, options?: AddViewOptions): Promise<void>;
}

/** A stopped reaction keeps its place, as a paused subscription does. */
export abstract class ReactionManager extends Manager<string, ReactionStatus> {
  /** Gives its name. */
  abstract add<const T extends Topics, Type extends EventType = ChangeType, Batched extends Batching = false>(
    reaction: Reaction<T, Type, Batched>,
    options?: AddOptions,
  ): Promise<string>;
  abstract add(reaction: AnyReaction | Class<AnyReaction>, options?: AddOptions): Promise<string>;
}

function manager(
  engine: Engine,
  kind: ComponentKind,
  add: (component: unknown, options: unknown) => Promise<unknown>,
): object {
  const { control, events } = engine;
  const list = (): readonly { name: string }[] => engine.status()[`${kind}s`];
  return {
    events: new Observable<ComponentEvent>((observer) =>
      events.observe({
        next: (event) => event.kind === kind && observer.next(event),
        complete: () => observer.complete(),
      }),
    ),
    add,
    list,
    get: (component: unknown) => list().find(({ name }) => name === topicName(component, 'get()')),
    start: (component: unknown) => control.start(kind, component),
    ready: (component: unknown) => control.ready(kind, component),
    stop: (component: unknown, options: unknown) => control.stop(kind, component, options),
    remove: (component: unknown, options: unknown) => control.remove(kind, component, options),
  };
}

const KINDS = [
  [SourceManager, 'source', 'addSources'],
  [ViewManager, 'view', 'addView'],
  [ReactionManager, 'reaction', 'addReaction'],
] as const;

export const MANAGERS = KINDS.map(([provide, kind, add]) => ({
  provide,
  useFactory: (engine: Engine) =>
    manager(engine, kind, (component, options) => engine.control[add](component, options)),
  inject: [ENGINE],
})) satisfies Provider[];
