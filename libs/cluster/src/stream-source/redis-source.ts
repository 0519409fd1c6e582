import type { Connector, ConnectorContext } from '../../../core/src/public.js';
import {
  RingsideError,
  Schema,
  sourceSpec,
  topicName,
  type ErrorCode,
  type SourceRef,
} from '../../../data/src/index.js';
import { loadIORedis } from '../store/connect.js';
import { bookmarkOf, firstBookmark, offsetOf, review, type Bookmark } from './bookmark.js';
import { EntryReader, type Entry } from './entry-reader.js';
import { readOptions, type RedisSourceOptions, type Settings } from './options.js';
import { PlainStream } from './plain-stream.js';

const BAD_ENTRY: readonly ErrorCode[] = ['INVALID_ROW', 'UNKNOWN_COLUMN', 'LIMIT_EXCEEDED'];

/** One run of `redisSource`. */
class Feed {
  private readonly source: string;
  private readonly reader: EntryReader;

  constructor(
    private readonly settings: Settings,
    private readonly context: ConnectorContext,
  ) {
    const [{ name, columns, key }] = context.definitions;
    this.source = name;
    this.reader = new EntryReader(new Schema(sourceSpec(name, { columns, key })), settings, context.warn);
  }

  /** It ends only by throwing. */
  async run(stream: PlainStream): Promise<never> {
    await stream.connect();
    for (let bookmark = await this.start(stream); ;) {
      const entries = await stream.read(bookmark.id);
      const ids = entries.map(({ id }) => id);
      const { bookmark: next, news } = review(bookmark, ids, await stream.extent());
      this.tell(news);
      if (next.id === bookmark.id && entries.length > 0) bookmark = await this.write(next, entries);
      else if (next !== bookmark) await this.store((bookmark = next));
    }
  }

  private async start(stream: PlainStream): Promise<Bookmark> {
    const { context } = this;
    const { owner, key, from = 'earliest' } = this.settings;
    const stored = bookmarkOf(owner, context.resumeFrom);
    if (stored?.key === key) {
      context.anchor(offsetOf(stored));
      return stored;
    }
    if (stored) this.tell(`has taken the place of "${stored.key}", and is read as option "from" says.`);
    const { bookmark, news } = firstBookmark(key, from, await stream.extent());
    this.tell(news);
    context.anchor(offsetOf(bookmark));
    return bookmark;
  }

  private tell(news: string | undefined): void {
    if (news) this.context.warn(`Stream "${this.settings.key}" ${news}`);
  }

  private store(bookmark: Bookmark): Promise<void> {
    return this.context.transaction(() => undefined, offsetOf(bookmark));
  }

  /** Writes entries as one commit. If that is refused it halves them, until the one at fault stands alone. */
  private async write(before: Bookmark, entries: readonly Entry[]): Promise<Bookmark> {
    const { source, context, settings } = this;
    const { id } = entries[entries.length - 1];
    const after = {
      ...before,
      id,
      count: before.count === undefined ? undefined : before.count + entries.length,
    };
    try {
      await context.transaction((transaction) => {
        const changes = entries.map((entry) => this.reader.read(entry));
        for (let at = 0; at < changes.length;) {
          const { op } = changes[at];
          const rows: object[] = [];
          while (changes[at]?.op === op) rows.push(changes[at++].row);
          transaction[op](source, rows as never[]);
        }
      }, offsetOf(after));
    } catch (error) {
      if (!(error instanceof RingsideError) || !BAD_ENTRY.includes(error.code)) throw error;
      const half = entries.length >> 1;
      if (half > 0) return this.write(await this.write(before, entries.slice(0, half)), entries.slice(half));
      const cause = error.message
        .replace(/^Source "[^"]*"(, row \d+)?(, c|: )/, (start) => (start.endsWith('c') ? 'C' : ''))
        .replace(' Nothing was written.', '');
      const entry = `Entry ${id} of stream "${settings.key}"`;
      if (settings.onBadEntry !== 'skip')
        throw new RingsideError(
          'INVALID_ROW',
          `${entry} does not fit source "${source}". ${cause} Delete it with XDEL, or set option "onBadEntry" to "skip".`,
          { source, id, column: error.details.column },
        );
      context.warn(`${entry} is skipped. ${cause}`);
      await this.store(after);
    }
    return after;
  }
}

/** Writes the entries of a Redis stream, which any program may add, to a source. In a cluster each is written once. */
export function redisSource(source: SourceRef, options: RedisSourceOptions): Connector {
  const settings = readOptions(topicName(source, 'redisSource()'), options);
  return {
    sources: [source],
    name: settings.name,
    restart: settings.restart,
    anchors: true,
    describe() {
      // A missing package fails the boot, since no restart would mend it.
      loadIORedis(settings.owner);
      return [];
    },
    async run(context) {
      const feed = new Feed(settings, context);
      const stream = new PlainStream(settings, context.signal);
      await feed.run(stream).finally(() => stream.close());
    },
  };
}
