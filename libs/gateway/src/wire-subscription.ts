import type { Format } from '../../client/src/protocol.js';
import { WireFrame } from './frames/frame.js';
import { WireEncoding } from './frames/wire-encoding.js';
import { GrantedSubscription } from './granted-subscription.js';
import type { Scope } from './scope.js';
import type { Seal } from './seal.js';
import type { Wish } from './wish.js';

/** A reset voids the client's position, and SSE can replace an id more surely than it can clear one. */
const NO_POSITION = 'none';

/** A subscription whose client speaks the wire protocol. */
export abstract class WireSubscription extends GrantedSubscription<WireFrame> {
  reset(): void {
    this.send(WireFrame.of({ type: 'reset' }, NO_POSITION));
  }

  lagged(missed: number): void {
    this.send(WireFrame.of({ type: 'lagged', missed }));
  }

  protected readyAt(position: string): void {
    this.send(WireFrame.of({ type: 'ready', position }, position));
  }

  protected encoding(scope: Scope, seal: Seal, format: Wish['format']): WireEncoding {
    return new WireEncoding(scope, seal, format as Format);
  }
}
