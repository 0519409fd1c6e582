import { SUBSCRIBE_BURST, SUBSCRIBES_A_SECOND } from './protocol.js';

/** Half of the server's, since the network can bunch up what was sent evenly. */
const BURST = SUBSCRIBE_BURST / 2;

/** How many subscribes may be sent without the server closing the connection. */
export class Allowance {
  private left = BURST;
  private countedAt = performance.now();

  take(): boolean {
    const now = performance.now();
    this.left = Math.min(BURST, this.left + ((now - this.countedAt) * SUBSCRIBES_A_SECOND) / 1000);
    this.countedAt = now;
    if (this.left < 1) return false;
    this.left--;
    return true;
  }
}
