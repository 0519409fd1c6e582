import { BaseRpcContext } from '@nestjs/microservices';
import type { CommitMetadata, Subscription } from '../../../core/src/index.js';

/** What `@Ctx()` gives. */
export class RingsideContext extends BaseRpcContext<
  [pattern: string, subscription: Subscription | undefined]
> {
  readonly #metadata: CommitMetadata | undefined;

  constructor(args: [pattern: string, subscription: Subscription | undefined], metadata?: CommitMetadata) {
    super(args);
    this.#metadata = metadata;
  }

  /** That of the change's commit. A batch has none, since each of its changes has its own. */
  getMetadata(): CommitMetadata | undefined {
    return this.#metadata;
  }

  /** The topic's name, or a request's pattern. */
  getPattern(): string {
    return this.args[0];
  }

  /** The subscription that is calling the handler. A request has none. */
  getSubscription(): Subscription | undefined {
    return this.args[1];
  }
}
