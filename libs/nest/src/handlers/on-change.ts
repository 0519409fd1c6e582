import {
  RingsideError,
  type AnyRowOf,
  type Batching,
  type CallbackOptions,
  type ItemOf,
  type ChangeType,
  type EventType,
  type Topics,
} from '../../../core/src/index.js';
import type { RingsideContext } from '../transport/context.js';

export interface Listing {
  readonly topic: unknown;
  readonly options: unknown;
  /** The method as it was when decorated. A later decorator may have replaced it. */
  readonly decorated: object;
}

const ON_CHANGE = 'ringside:on-change';

/** Whether the first parameter, or the one after a context, takes the item. */
type Takes<Parameters, Item> = Parameters extends [infer First, ...infer Rest]
  ? [Item] extends [First]
    ? true
    : [First] extends [RingsideContext]
      ? Takes<Rest, Item>
      : false
  : true;

/** A decorator that compiles only on a method that takes `Item`. */
export type OnChangeDecorator<Item> = <Method extends (...parameters: never[]) => unknown>(
  target: object,
  key: string | symbol,
  descriptor: TypedPropertyDescriptor<Method> &
    (Takes<Parameters<Method>, Item> extends true ? unknown : { 'the parameter must accept': Item }),
) => void;

/**
 * Calls a method of a controller, provider or gateway with each change, and awaits it. Each use is a
 * subscription of its own. Given a definition, the compiler checks the method's parameter; given a name, it does not.
 */
export function OnChange<
  const T extends Topics,
  Type extends EventType = ChangeType,
  Batched extends Batching = false,
>(
  topic: T,
  options?: CallbackOptions<AnyRowOf<NoInfer<T>>, Type, Batched>,
): T extends string | readonly string[]
  ? MethodDecorator
  : OnChangeDecorator<ItemOf<T, NoInfer<Type>, NoInfer<Batched>>>;
export function OnChange(topic: unknown, options?: unknown): MethodDecorator {
  return (target, key, descriptor) => {
    if (typeof target === 'function' || typeof key !== 'string' || typeof descriptor?.value !== 'function') {
      const owner = (typeof target === 'function' ? target : target.constructor).name;
      const message = `${owner}.${String(key)}: @OnChange needs an instance method with a plain name.`;
      throw new RingsideError('INVALID_HANDLER', message);
    }
    // Kept by name rather than on the function, which another decorator may replace.
    const below = (Reflect.getOwnMetadata(ON_CHANGE, target, key) ?? []) as Listing[];
    Reflect.defineMetadata(
      ON_CHANGE,
      [{ topic, options, decorated: descriptor.value }, ...below],
      target,
      key,
    );
  };
}

/** An override has only its own, as with Nest's routes: it would not have the guards of the method that it replaces. */
export function listingsOf(prototype: object, method: string): readonly Listing[] {
  let owner = prototype;
  while (!Object.hasOwn(owner, method)) owner = Object.getPrototypeOf(owner) as object;
  return (Reflect.getOwnMetadata(ON_CHANGE, owner, method) ?? []) as Listing[];
}
