import { Inject, Injectable } from '@nestjs/common';
import { Ringside } from '../providers.js';
import { healthOf, readinessOf, type Health } from './problems.js';

/** For Terminus's `HealthCheckService`, or a route of your own. List it in `providers`. */
@Injectable()
export class RingsideHealthIndicator {
  readonly #ringside: Ringside;

  constructor(@Inject(Ringside) ringside: Ringside) {
    this.#ringside = ringside;
  }

  /** Down while anything is in error or stalled. What has been stopped on purpose does not count. */
  isHealthy<const Key extends string = 'ringside'>(key = 'ringside' as Key): Record<Key, Health> {
    return { [key]: healthOf(this.#ringside.status()) } as Record<Key, Health>;
  }

  /** Also down while the app or a component starts, while a source bootstraps, and once the app is closing. */
  isReady<const Key extends string = 'ringside'>(key = 'ringside' as Key): Record<Key, Health> {
    return { [key]: readinessOf(this.#ringside.status()) } as Record<Key, Health>;
  }
}
