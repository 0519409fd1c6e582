import { types } from 'node:util';

const HOOKS = ['onModuleInit', 'onApplicationBootstrap'] as const;

/** A hook that returns a promise without awaiting it has no frame, but the function of Nest's that called it has. */
const HOOK_FRAME = new RegExp(`\\b(${HOOKS.join('|')}|callModuleInitHook|callModuleBootstrapHook) \\(`);

/**
 * Whether a start hook is waiting for the async function that calls this. Call it after an `await`, when the stack holds
 * only those who wait. It does not see through a race, or a promise that is resolved by hand.
 */
export function isAwaitedByStartHook(): boolean {
  const { stackTraceLimit } = Error;
  Reflect.set(Error, 'stackTraceLimit', Infinity);
  const { stack } = new Error();
  Reflect.set(Error, 'stackTraceLimit', stackTraceLimit);
  return HOOK_FRAME.test(String(stack));
}

/** Nest tells nobody when a start hook throws, so the hooks are wrapped for as long as the boot lasts. */
export class StartHooks {
  private readonly undos: (() => unknown)[] = [];
  private running = 0;
  private hasThrown = false;

  constructor(private readonly onFailure: () => Promise<void>) {}

  watch(instances: Iterable<unknown>): void {
    for (const instance of new Set(instances)) {
      if (Object(instance) !== instance) continue;
      for (const name of HOOKS) this.wrap(instance as object, name);
    }
  }

  /** Leaves the instances as they were. */
  end(): void {
    for (const undo of this.undos.splice(0)) undo();
  }

  private wrap(instance: object, name: string): void {
    const hook: unknown = Reflect.get(instance, name);
    if (typeof hook !== 'function') return;
    const own = Reflect.getOwnPropertyDescriptor(instance, name);
    const value = new Proxy(hook, {
      apply: (_, self, args) => this.run(() => Reflect.apply(hook, self, args)),
    });
    if (!Reflect.defineProperty(instance, name, { value, configurable: true, writable: true })) return;
    this.undos.push(() =>
      own ? Reflect.defineProperty(instance, name, own) : Reflect.deleteProperty(instance, name),
    );
  }

  private run(hook: () => unknown): unknown {
    let result: unknown;
    this.running++;
    try {
      result = hook();
    } catch (error) {
      this.ended(true);
      throw error;
    }
    if (!types.isPromise(result)) return (this.ended(false), result);
    return result.then(
      (value) => (this.ended(false), value),
      async (error: unknown) => {
        this.ended(true);
        // The error may well end the process, so it goes on only after the farewell.
        if (this.running === 0) await this.fail();
        throw error;
      },
    );
  }

  /** One hook may have called another, and caught its error. But a boot that goes on is never a whole turn between hooks. */
  private ended(hasThrown: boolean): void {
    this.running--;
    this.hasThrown ||= hasThrown;
    if (this.hasThrown) setImmediate(() => this.running === 0 && void this.fail());
  }

  private async fail(): Promise<void> {
    if (this.undos.length === 0) return;
    this.end();
    await this.onFailure();
  }
}
