import { resolveOptions, Cursor, type FeedReader, type Topic } from '../../delivery/src/index.js';

/** Keeps a topic's log from its first change until the handlers' cursors have been fixed there. */
export class StartupHold implements FeedReader {
  readonly name = 'the handlers, which have not started';
  readonly borrows = false;
  readonly cursor: Cursor;

  constructor(private readonly topic: Topic) {
    const options = resolveOptions(topic.name, undefined, topic.settings);
    this.cursor = new Cursor(topic.feed, options, 'held', () => undefined);
    topic.feed.add(this);
  }

  hasPassed(): boolean {
    return true;
  }

  wake(): void {}

  run(): void {}

  release(): void {
    this.topic.feed.remove(this);
  }
}
