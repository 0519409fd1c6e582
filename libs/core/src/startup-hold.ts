import { lossless, type Cursor, type Reader, type Topic } from '../../delivery/src/index.js';

/** Keeps a topic's log from its first change until the handlers' cursors have been fixed there. */
export class StartupHold implements Reader {
  readonly name = 'the handlers, which have not started';
  readonly borrows = false;
  readonly queued = false;
  readonly progress = 0;
  readonly cursor: Cursor;

  constructor(topic: Topic) {
    this.cursor = topic.feed.open(lossless(topic), 'held', this);
  }

  hasPassed(): boolean {
    return true;
  }

  wake(): void {}

  run(): void {}

  release(): void {
    this.cursor.feed.remove(this.cursor);
  }
}
