import type {
  ArrowMessage,
  ClientError,
  Stream,
  StreamMessage,
  StreamOptions,
  SubscriptionState,
} from './api.js';
import type { Connection } from './connection.js';
import { tell } from './errors.js';
import type { Received } from './link.js';
import { checkCount, checkNames, demand } from './options.js';
import type { ArrayChange } from './protocol.js';
import type { Subscription } from './subscription.js';
import { rowReader, type RowReader } from './values.js';
import { wireWhere } from './where.js';

export type StreamListener = (message: StreamMessage | ArrowMessage) => void;

const CHANGE_TYPES = { s: 'snapshot', i: 'insert', u: 'update', d: 'delete' } as const;

export function openStream(
  connection: Connection,
  topic: string,
  listener: StreamListener,
  options: StreamOptions = {},
): Stream {
  demand(typeof listener === 'function', 'stream() takes a topic, a listener, and then options.');
  checkNames('stream()', options, ['where', 'history', 'position', 'format', 'onError']);
  const { history, format = 'objects', onError = console.error } = options;
  let { position } = options;
  checkCount('history', history);
  demand(format === 'objects' || format === 'arrow', "`format` is 'objects' or 'arrow'.");
  demand(position === undefined || typeof position === 'string', "`position` is an earlier stream's.");
  demand(typeof onError === 'function', '`onError` is a function.');
  const where = wireWhere(options.where);

  let state: SubscriptionState = 'connecting';
  let error: ClientError | undefined;
  let readRow: RowReader;

  function take(message: Received): StreamMessage | ArrowMessage | undefined {
    switch (message.type) {
      case 'subscribed':
        readRow = rowReader(message.columns);
        if (message.resumed) state = 'live';
        return undefined;
      case 'reset':
        position = undefined;
        return { type: 'reset' };
      case 'ready':
        position = message.position;
        state = 'live';
        return { type: 'ready' };
      case 'lagged':
        return { type: 'lagged', missed: message.missed };
      case 'changes': {
        const more = message.more === true;
        if (format === 'arrow') {
          position = message.position ?? position;
          return { type: 'changes', arrow: message.arrow!, more };
        }
        const changes = (message.changes as readonly ArrayChange[]).map((change) => ({
          type: CHANGE_TYPES[change[0]],
          key: change[1] ?? undefined,
          row: readRow(change),
        }));
        position = message.position ?? position;
        return { type: 'changes', changes, more };
      }
      default:
        return undefined;
    }
  }

  const subscription: Subscription = {
    request: () => ({ topic, where, position, history, format: format === 'arrow' ? format : 'arrays' }),
    receive(received) {
      const message = take(received);
      if (message) tell(() => listener(message));
    },
    interrupt(next, reason) {
      state = next;
      error = reason;
      if (reason) tell(() => onError(reason));
    },
  };
  connection.add(subscription);
  return {
    get state() {
      return state;
    },
    get error() {
      return error;
    },
    get position() {
      return position;
    },
    close: () => connection.end(subscription),
  };
}
