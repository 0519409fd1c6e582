import type { ChangeEvent, Topics } from '../../../core/src/public.js';
import { callback, oneOf, parseOptions } from '../../../data/src/index.js';
import type { BatchReaction } from '../outbound/delivery.js';
import { eventJson, rowJson } from '../outbound/event-json.js';
import { naming, REACTION_RULES, type ReactionOptions } from '../outbound/options.js';

export interface LogReactionOptions<T extends Topics = Topics> extends ReactionOptions<T> {
  /** Default `'text'`. With `'json'` a line is a change as a webhook gets it. */
  readonly format?: 'text' | 'json';
  /** Takes each line, in place of standard output. A promise that it returns is awaited. */
  readonly write?: (line: string) => unknown;
}

const RULES = {
  ...REACTION_RULES,
  format: oneOf('text', 'json'),
  write: callback<(line: string) => unknown>(),
};

function eventText(event: ChangeEvent): string {
  const { topic, type } = event;
  if (type === 'watermark') return `${topic} watermark ${new Date(event.timestamp).toISOString()}`;
  if (type === 'lagged') return `${topic} lagged ${event.missed}`;
  if (!('row' in event)) return `${topic} ${type}`;
  const before = event.type === 'update' ? ` was ${rowJson(event.before)}` : '';
  return `${new Date(event.timestamp).toISOString()} ${topic} #${event.sequence} ${type} ${rowJson(event.row)}${before}`;
}

/** It resolves once the text has left the process, so a slow pipe holds back the subscription and fills no buffer. */
function print(text: string): Promise<void> {
  return new Promise((resolve, reject) => {
    process.stdout.write(text, (error) => (error ? reject(error) : resolve()));
  });
}

/** Prints one line for each change. */
export function logReaction<const T extends Topics>(
  topics: T,
  options?: LogReactionOptions<T>,
): BatchReaction {
  const { owner, fallback } = naming('logReaction', 'log', topics);
  const { name = fallback, restart, format, write, ...subscription } = parseOptions(owner, options, RULES);
  const lineOf = format === 'json' ? eventJson : eventText;
  return {
    name,
    topics,
    restart,
    // With `write`, a line that it throws on must not take others with it.
    options: { ...subscription, batch: { maxSize: write ? 1 : 256 } } as BatchReaction['options'],
    handle(batch) {
      const lines = Array.from(batch, lineOf);
      return write ? write(lines[0]) : print(`${lines.join('\n')}\n`);
    },
  };
}
