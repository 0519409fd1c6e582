// What Redis keeps for a cluster, as its replicas see it. Each call is one atomic step, apart from those that move a
// checkpoint's data. It rejects with `CLUSTER_UNAVAILABLE` if trying again may help, in which case it may have taken
// effect, and with `CLUSTER_SETUP` or `UNKNOWN_FORMAT` if it will not. No call waits for a connection, and none is sent
// again unasked. Times are epoch milliseconds on the clock of the Redis that holds the keys.

export type EntryKind = 'commits' | 'results' | 'tick' | 'define' | 'seal' | 'moved' | 'epoch';

export interface StoredEntry {
  /** A stream's entries count from 1, with no gaps. */
  readonly id: number;
  /** Names one unbroken history of the stream. Only an `epoch` entry changes it, and its header is the one before. */
  readonly generation: string;
  /** It never falls. */
  readonly time: number;
  /** The size of all entries so far, trimmed ones and this one included, with an allowance for Redis's own overhead. */
  readonly total: number;
  readonly kind: EntryKind;
  readonly header: string;
  readonly body: Uint8Array;
}

/** The right to do one job. Whoever takes a lease gives it a new random token. */
export interface Lease {
  readonly name: string;
  readonly token: string;
}

export interface Append {
  /** A counter that is not above the producer's last is a retry: nothing is done, and the last `id` is the answer. */
  readonly producer: string;
  readonly counter: number;
  /** As those two, for good and whoever the producer: only the first append with this name takes effect. */
  readonly once?: string;
  /** It is refused unless this lease is held and has not expired. */
  readonly lease?: Lease;
  /** It is refused unless this is the manifest's version. `''` stands for no manifest. */
  readonly version?: string;
  /** A `define` entry's body becomes the manifest, with this version. */
  readonly nextVersion?: string;
  /** Stored with the entry, by the names of their leases. */
  readonly values?: Readonly<Record<string, string>>;
  /** A blob that is to be kept for as long as this entry is. */
  readonly attach?: string;
  /** For `seal`, the header is the stream that it joins. For `moved`, it is kept as `movedTo`. */
  readonly kind: Exclude<EntryKind, 'epoch'>;
  readonly header: string;
  readonly body: Uint8Array;
}

export type Appended =
  /** `held` is the size of the entries that have not been trimmed. */
  | ({ readonly outcome: 'appended'; readonly held: number } & Pick<
      StoredEntry,
      'id' | 'generation' | 'time' | 'total'
    >)
  | { readonly outcome: 'repeated'; readonly id: number }
  /** A sealed stream takes only `results` and one `moved`. `stale` is also the answer where Redis has no such stream. */
  | { readonly outcome: 'sealed' | 'stale' | 'lease lost' };

/** Keeps a stream from being trimmed past what it takes to go on after entry `id`, for `ttl` milliseconds. */
export interface Pin {
  readonly name: string;
  readonly id: number;
  readonly ttl: number;
}

export interface Claim extends Lease {
  /** Whether the replica believes that it holds it. One that has expired or been voided is never renewed. */
  readonly held: boolean;
}

/** What a replica tells one space regularly. It lasts for `ttl`, unless it says otherwise. */
export interface Report {
  readonly replica: string;
  readonly ttl: number;
  /** How much work the replica has, over all spaces. Each lease that this call grants adds one for the next. */
  readonly load: number;
  /** To take or renew. A claim that is not `held` and finds its own token there is a retry, and is granted. */
  readonly claims: readonly Claim[];
  /** To give up, before the claims are looked at. Without the right token it only withdraws the replica's claim. */
  readonly releases: readonly Lease[];
  readonly pins: readonly Pin[];
  readonly unpins: readonly string[];
  /** Opaque names of the definitions that the replica has. They replace those of its last report. */
  readonly listings: readonly string[];
}

export interface Verdict {
  /**
   * A free lease goes to the claimant unless another with a smaller load has claimed it within `ttl / 2`, and to any
   * claimant once it has been refused for `ttl / 4`. `yield` is `held`, while such another's load is smaller by 2 or more.
   */
  readonly state: 'held' | 'yield' | 'denied';
  /** What was last stored under the lease's name, if the claim is newly granted. */
  readonly value: string | undefined;
}

export interface SpaceState {
  readonly generation: string;
  readonly time: number;
  /** One for each claim. */
  readonly verdicts: readonly Verdict[];
}

export interface StreamState extends SpaceState {
  /** The last entry's id, or 0. */
  readonly head: number;
  /** Entries up to this id have been trimmed. */
  readonly trimmed: number;
  readonly total: number;
  readonly held: number;
  readonly version: string;
  /** The unexpired pin with the least id. */
  readonly floor: Pick<Pin, 'name' | 'id'> | undefined;
  /** Those of the other replicas whose reports have not expired, each once. */
  readonly listings: readonly string[];
  readonly sealedTo: string | undefined;
  /** The header of its `moved` entry. It outlives `clear`. */
  readonly movedTo: string | undefined;
}

/** Each topic in it is as of some entry between `from` and `to`. */
export interface Checkpoint {
  /** The name of its blob. */
  readonly blob: string;
  readonly from: number;
  readonly to: number;
  /** Those of entry `from`. */
  readonly total: number;
  readonly time: number;
  /** Of its blob. */
  readonly size: number;
}

/**
 * Keys that share a hash tag, and so one Redis. If that may have lost writes, the first call that reaches it voids every
 * lease, starts a new generation and, in a stream, appends an `epoch` entry, before it does anything else.
 */
export interface Space<State extends SpaceState> {
  /** It creates the space if Redis has none. It rejects with `CLUSTER_SETUP` if that Redis may evict keys. */
  report(report: Report): Promise<State>;
  /**
   * Hears the id of each new entry, and `undefined` when a report would have other news: a lease may be had, the stream was
   * trimmed, defined, sealed or moved, or the connection is back. It may miss some. A small entry may come with its id. It
   * gives the function that ends it.
   */
  watch(listener: (head: number | undefined, entry?: StoredEntry) => void): () => void;
}

/** The commits of the topics that belong together, and all that is kept about them. */
export interface Stream extends Space<StreamState> {
  readonly name: string;
  append(append: Append): Promise<Appended>;
  /** Up to `count` entries with ids above `after`. The first is a later one if the stream has been trimmed. */
  read(after: number, count: number): Promise<StoredEntry[]>;
  manifest(): Promise<{ readonly version: string; readonly body: Uint8Array } | undefined>;
  /** All that is stored under leases' names. */
  values(): Promise<Record<string, string>>;
  /** Stores one section of a blob, of any size, in pieces. A blob expires unless it is soon published or attached. */
  putSection(blob: string, section: string, data: Uint8Array): Promise<void>;
  /** In a buffer of its own. `undefined` if the blob has gone, even part of the way through. */
  getSection(blob: string, section: string): Promise<Uint8Array | undefined>;
  /** Adds a checkpoint, and deletes those whose blobs are named in `replaces`. `false` if the lease or the blob is gone. */
  publish(lease: Lease, checkpoint: Checkpoint, replaces: readonly string[]): Promise<boolean>;
  /** Oldest first. */
  checkpoints(): Promise<Checkpoint[]>;
  /**
   * Deletes the entries up to this checkpoint's `from`, their attachments, and the checkpoints before it. `false` if the
   * lease or the checkpoint is gone, or an unexpired pin's id is below its `to`.
   */
  trim(lease: Lease, blob: string): Promise<boolean>;
  /** Deletes all of a stream that has moved but `movedTo` and `sealedTo`, unless it has an unexpired pin. */
  clear(): Promise<boolean>;
}

/** A change that a group has given up on. Each field is one of the entry in the group's stream of dead letters. */
export type DeadLetter = Readonly<Record<string, string>>;

/** Says which stream has each topic, and holds the groups. */
export interface Directory extends Space<SpaceState> {
  /** The stream of each topic. One that has none is given that of the first which has, or else `proposal`. */
  locate(topics: readonly string[], proposal: string): Promise<string[]>;
  /** Stores a value under a lease's name, and with it these letters. `false`, and nothing is done, if the lease is gone. */
  record(
    lease: Lease,
    value: string,
    dead?: { group: string; letters: readonly DeadLetter[]; max: number },
  ): Promise<boolean>;
  /** Stores a value unless there is one, and gives the one that is there then. It needs no lease. */
  establish(name: string, value: string): Promise<string>;
}

export interface Store {
  /** Where Redis is, for messages. It has no password. */
  readonly address: string;
  readonly directory: Directory;
  /** The same object for one name. */
  stream(name: string): Stream;
  /** Resolves once calls can be made. Rejects with the last reason why not, after `timeout`. */
  connect(timeout: number): Promise<void>;
  /** Leaves nothing that keeps the process alive. Calls that are under way reject. */
  close(): Promise<void>;
}
