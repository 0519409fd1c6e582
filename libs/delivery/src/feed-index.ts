import type { Column, Key } from '../../data/src/index.js';
// By its own path, so that a worker thread does not load the parser.
import { sameArguments } from '../../sql/src/filters/same-arguments.js';
import type { Equality, Filter, Program } from '../../sql/src/index.js';
import type { FilteredFeed } from './filtered-feed.js';
import type { Interest } from './interest.js';

/** One feed alone needs no array. */
export type Bucket = FilteredFeed | FilteredFeed[];

/** The feeds whose filters compare one column, under each value that they take. */
export interface ColumnIndex {
  readonly keyAt: Equality['keyAt'];
  readonly buckets: Map<Key, Bucket>;
}

/** A topic's filtered feeds, arranged so that a row finds those that it may match. */
export class FeedIndex {
  size = 0;
  readonly columns = new Map<Column, ColumnIndex>();
  /** Those that must look at every row. */
  readonly scanning = new Set<FilteredFeed>();
  /** Those that take watermarks, or hear of silent commits. */
  readonly signalled = new Set<FilteredFeed>();
  /** The feeds that are in no bucket. */
  private readonly byProgram = new Map<Program, FilteredFeed[]>();

  find({ program, args }: Filter, interest: Interest): FilteredFeed | undefined {
    const buckets = program.equalities.map((equality) => this.bucketOf(equality, equality.keysOf(args)[0]));
    for (const bucket of [this.byProgram.get(program) ?? [], ...buckets]) {
      const found = bucket.find(
        (feed) => feed.program === program && feed.interest === interest && sameArguments(feed.args, args),
      );
      if (found) return found;
    }
    return undefined;
  }

  add(feed: FilteredFeed, signalled: boolean): void {
    const { program, args } = feed;
    // Of `{ tenant, user }`, the column whose value the fewest others have.
    const crowdOf = (equality: Equality): number =>
      equality.keysOf(args).reduce<number>((sum, key) => sum + 1 + this.bucketOf(equality, key).length, 0);
    const [equality] =
      program.equalities.length > 1
        ? program.equalities.toSorted((a, b) => crowdOf(a) - crowdOf(b))
        : program.equalities;
    feed.equality = equality;
    const keys = keysOf(feed);
    this.size++;
    if (signalled) this.signalled.add(feed);
    if (!equality) this.scanning.add(feed);
    if (keys.length === 0) {
      const feeds = this.byProgram.get(program) ?? [];
      this.byProgram.set(program, feeds);
      return void feeds.push(feed);
    }
    const { column, keyAt } = equality;
    const index: ColumnIndex = this.columns.get(column) ?? { keyAt, buckets: new Map() };
    this.columns.set(column, index);
    for (const key of keys) {
      const bucket = index.buckets.get(key);
      if (Array.isArray(bucket)) bucket.push(feed);
      else index.buckets.set(key, bucket ? [bucket, feed] : feed);
    }
  }

  remove(feed: FilteredFeed): void {
    const { program } = feed;
    const keys = keysOf(feed);
    this.size--;
    this.signalled.delete(feed);
    this.scanning.delete(feed);
    if (keys.length === 0) return removeFrom(this.byProgram, program, feed);
    const { column } = feed.equality as Equality;
    const { buckets } = this.columns.get(column) as ColumnIndex;
    for (const key of keys) removeFrom(buckets, key, feed);
    if (buckets.size === 0) this.columns.delete(column);
  }

  all(): FilteredFeed[] {
    const feeds: FilteredFeed[] = [];
    const collect = (bucket: Bucket): void => {
      if (Array.isArray(bucket)) bucket.forEach(collect);
      else feeds.push(bucket);
    };
    this.byProgram.forEach(collect);
    for (const { buckets } of this.columns.values()) buckets.forEach(collect);
    // A feed with an IN list is in several buckets.
    return feeds.length === this.size ? feeds : [...new Set(feeds)];
  }

  private bucketOf({ column }: Equality, key: Key): FilteredFeed[] {
    return listOf(this.columns.get(column)?.buckets.get(key));
  }
}

function keysOf({ equality, args }: Filter): readonly Key[] {
  return equality?.keysOf(args) ?? [];
}

function listOf(bucket: Bucket | undefined): FilteredFeed[] {
  return Array.isArray(bucket) ? bucket : bucket ? [bucket] : [];
}

function removeFrom<K>(map: Map<K, Bucket>, key: K, feed: FilteredFeed): void {
  const feeds = listOf(map.get(key));
  feeds.splice(feeds.indexOf(feed), 1);
  if (feeds.length === 0) map.delete(key);
}
