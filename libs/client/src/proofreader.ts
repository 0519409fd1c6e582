import type { Received } from './link.js';
import type { ArrayChange, Subscribed } from './protocol.js';

const isText = (value: unknown): boolean => typeof value === 'string';
const isFlag = (value: unknown): boolean => value === undefined || typeof value === 'boolean';

function isListOf<T>(list: readonly T[] | undefined, test: (item: T) => boolean): boolean {
  return Array.isArray(list) && list.every((item: T | null) => item !== null && test(item));
}

function need(holds: boolean, { type }: { type: string }, what: string): void {
  if (!holds) throw new Error(`a "${type}" message ${what}.`);
}

function checkSubscribed(message: Subscribed): void {
  const { keyed, resumed, heartbeat, columns, order } = message;
  need(typeof keyed === 'boolean' && isFlag(resumed), message, 'has a bad "keyed" or "resumed"');
  need(Number.isFinite(heartbeat) && heartbeat > 0, message, 'has a bad "heartbeat"');
  const areNamed = isListOf(
    columns,
    ({ name, type, nullable }) => isText(name) && isText(type) && isFlag(nullable),
  );
  const names = new Set(areNamed ? columns.map(({ name }) => name) : []);
  need(areNamed && names.size === columns.length, message, 'has bad "columns"');
  need(
    order === 'server' ||
      isListOf(order, (key) => names.has(key.column) && isFlag(key.descending) && isFlag(key.nullsFirst)),
    message,
    'has a bad "order"',
  );
}

/**
 * Refuses what no gateway sends in answer to one subscribe, whether for its fields or for its place among the others.
 * Types and fields that it does not know pass. The values of a row are checked as they are read.
 */
export class Proofreader {
  private subscribed: Subscribed | undefined;
  /** There is none between a `subscribed` that has not resumed and its `reset`. */
  private phase: 'snapshot' | 'live' | undefined;

  constructor(private readonly asArrow: boolean) {}

  check(message: Received): void {
    if (!isText(message.type)) throw new Error('a message has no "type".');
    const inPlace = (holds: boolean): void => need(holds, message, 'is out of place');
    switch (message.type) {
      case 'error':
        return need(
          isText(message.code) && isText(message.message),
          message,
          'lacks its "code" or its "message"',
        );
      case 'subscribed':
        inPlace(!this.subscribed);
        checkSubscribed(message);
        this.subscribed = message;
        this.phase = message.resumed ? 'live' : undefined;
        return;
      case 'reset':
        this.phase = 'snapshot';
        return inPlace(!!this.subscribed);
      case 'ready':
        inPlace(this.phase === 'snapshot');
        this.phase = 'live';
        return need(isText(message.position), message, 'has no "position"');
      case 'lagged':
        inPlace(!!this.phase);
        return need(
          Number.isSafeInteger(message.missed) && message.missed >= 0,
          message,
          'has a bad "missed"',
        );
      case 'order':
        inPlace(!!this.phase && this.subscribed!.keyed);
        return need(isListOf(message.keys, isText), message, 'has bad "keys"');
      case 'changes': {
        inPlace(!!this.phase);
        const { position = '', more, arrow, changes } = message;
        need(isText(position) && isFlag(more), message, 'has a bad "position" or "more"');
        const fits = this.asArrow ? !!arrow?.length : isListOf(changes as ArrayChange[], this.fits);
        return need(fits, message, 'has changes that do not fit the topic');
      }
    }
  }

  private readonly fits = (change: ArrayChange): boolean => {
    const { keyed, columns } = this.subscribed!;
    if (!Array.isArray(change) || change.length !== columns.length + 2) return false;
    const [type, key] = change as ArrayChange;
    const adds = type === 's' || type === 'i';
    return keyed ? isText(key) && (adds || type === 'u' || type === 'd') : adds && key === null;
  };
}
