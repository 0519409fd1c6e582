import { BaseRpcContext } from '@nestjs/microservices';
import type { Subscription } from '../../../core/src/index.js';

/** What `@Ctx()` gives. */
export class RingsideContext extends BaseRpcContext<
  [pattern: string, subscription: Subscription | undefined]
> {
  /** The topic's name, or a request's pattern. */
  getPattern(): string {
    return this.args[0];
  }

  /** The subscription that is calling the handler. A request has none. */
  getSubscription(): Subscription | undefined {
    return this.args[1];
  }
}
