// `nestjs-ringside/testing`
import { Global, Module, type DynamicModule } from '@nestjs/common';
import {
  Harness,
  type AnyRowOf,
  type Batching,
  type ChangeType,
  type Duration,
  type Engine,
  type EventType,
  type Item,
  type ItemOf,
  type RingsideOptions,
  type Source,
  type SubscribeOptions,
  type SourceRef,
  type Topics,
} from '../../core/src/index.js';
import { RingsideModule } from './ringside.module.js';
import { ENGINE, HARNESS } from './tokens.js';

interface TestClock {
  /** Epoch milliseconds. It starts at the real time, and commits carry it. */
  now(): number;
  /** Moves time on, and resolves once all that came due on the way has been delivered. */
  advance(by: Duration): Promise<void>;
}

/** What a test drives Ringside with. */
export abstract class RingsideTesting {
  /** The time of `now()`, `idleTimeout`, `throttle`, `maxDelay`, `timeout` and `backoff`. It stands still between calls of `advance`. */
  abstract readonly clock: TestClock;

  /** For the writes that a connector would make. */
  abstract source<T extends SourceRef>(source: T): Source<T>;

  /** An array to which each later event is added. */
  abstract collect<
    const T extends Topics,
    Type extends EventType = ChangeType,
    Batched extends Batching = false,
  >(
    topic: T,
    options?: SubscribeOptions<AnyRowOf<NoInfer<T>>, Type, Batched>,
  ): ItemOf<T, NoInfer<Type>, NoInfer<Batched>>[];

  /** What the app has passed to `Ringside.send` for this source's connectors. */
  abstract messages(source: SourceRef): unknown[];

  /**
   * As `Ringside.settled()`, which here also waits for what handlers write in turn, does not wait for the clock, and
   * rejects if a handler or callback has thrown.
   */
  abstract settled(): Promise<void>;
}

function testing(engine: Engine, harness: Harness): Record<keyof RingsideTesting, unknown> {
  const { catalog, registry, subscriptions } = engine;
  return {
    clock: { now: () => harness.now(), advance: (by: unknown) => harness.advance(by, registry) },
    source: (source: unknown) => catalog.findSource(source, 'source()').source,
    collect(topic: unknown, options: unknown) {
      const items: Item[] = [];
      registry.callback(
        subscriptions.plan('collect', topic, options, 'callback'),
        (item) => void items.push(item),
      );
      return items;
    },
    messages: (source: unknown) => harness.messagesTo(catalog.findSource(source, 'messages()')),
    settled: () => engine.settled(),
  };
}

@Global()
@Module({
  providers: [
    { provide: HARNESS, useFactory: () => new Harness() },
    { provide: RingsideTesting, useFactory: testing, inject: [ENGINE, HARNESS] },
  ],
  exports: [HARNESS, RingsideTesting],
})
class RingsideHarnessModule {}

/** Import it beside the app's own modules. Their connectors are then not run, views run inline, and Ringside's clock stands still. */
@Module({ imports: [RingsideHarnessModule] })
export class RingsideTestingModule {
  /** For a test whose modules do not import `RingsideModule.forRoot()`. */
  static forRoot(options?: RingsideOptions): DynamicModule {
    return { module: RingsideTestingModule, imports: [RingsideModule.forRoot(options)] };
  }
}
