import { performance } from 'node:perf_hooks';
import { RingsideError } from '../../data/src/index.js';
import type { Cursor, Topic } from '../../delivery/src/index.js';

/** The end of a topic's log at some moment. */
export interface Mark {
  readonly topic: Topic;
  readonly offset: number;
}

export function markOf(topic: Topic): Mark {
  return { topic, offset: topic.log.offset };
}

/**
 * Resolves once every callback on the topic has finished with all that lies before the mark. With a `timeout` it
 * rejects when the one it is waiting for makes no progress for that long.
 */
export function whenPassed({ topic, offset }: Mark, timeout?: number): Promise<void> {
  const { feed } = topic;
  const hasPassed = (cursor: Cursor): boolean => cursor.reader.hasPassed(cursor, offset);
  const behind = feed.cursors().filter((cursor) => !hasPassed(cursor));
  if (behind.length === 0) return Promise.resolve();
  return new Promise((resolve, reject) => {
    const finish = (): void => {
      unwatch();
      clearInterval(timer);
    };
    const unwatch = feed.watch(() => {
      while (behind.length > 0 && hasPassed(behind[behind.length - 1])) behind.pop();
      if (behind.length > 0) return;
      finish();
      resolve();
    });
    let last: { cursor?: Cursor; progress?: number; since: number } = { since: 0 };
    const check = (limit: number): void => {
      const cursor = behind[behind.length - 1];
      const { progress, resting, calling, queued, name } = cursor.reader;
      const waitsForUs = !calling && (queued || feed.router?.behind);
      if (cursor !== last.cursor || progress !== last.progress || resting || waitsForUs)
        last = { cursor, progress, since: performance.now() };
      else if (performance.now() - last.since >= limit) {
        finish();
        const message = `settled(): subscriber "${name}" of "${topic.name}" made no progress for ${limit} ms.`;
        reject(new RingsideError('SLOW_SUBSCRIBER', message, { source: topic.name, subscriber: name }));
      }
    };
    const timer = timeout === undefined ? undefined : setInterval(check, timeout / 16, timeout);
  });
}
