import type { Client, ConnectOptions, WebSocketClass } from './api.js';
import { openClient, type Target } from './client.js';
import { clientError } from './errors.js';
import requireWs from './require-ws.cjs';

export type * from './index.js';

function loadWs(): WebSocketClass {
  try {
    return requireWs() as WebSocketClass;
  } catch (error) {
    if ((error as { code?: string }).code !== 'MODULE_NOT_FOUND') throw error;
    throw clientError(
      'NOT_CONNECTED',
      'This Node has no WebSocket. Run `npm install ws`, or use Node 22 or later.',
    );
  }
}

/** Connects to a `RingsideGateway`, and reconnects until it is closed. It can be used at once. */
export function connect(target: Target, options?: ConnectOptions): Client {
  return openClient(target, options, loadWs);
}
