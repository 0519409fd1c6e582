// A checkpoint is a blob. Its section `meta` says what the others are: each keyed topic's rows, as Arrow IPC streams in
// the order of its table, and the state of each view's operators.
import { toBytes, type History } from '../../../core/src/replicating.js';
import { RingsideError, type Rows } from '../../../data/src/index.js';
import { newToken } from '../context.js';
import type { Ledger } from '../ledger.js';
import type { RowCodec } from './arrow-rows.js';
import type { ViewReading } from './commits.js';
import { isSoundManifest, isSoundTopic, type Manifest, type StoredTopic } from './manifest.js';
import { decodeClone, isCount, isText, VERSION } from './version.js';

/** A section of rows is encoded, and later folded, without giving the event loop back. */
const SECTION_ROWS = 8192;
const SECTION_BYTES = 4 * 2 ** 20;

/** All that follows for one topic from a stream's entries, apart from its rows. */
export interface TopicState {
  readonly stored: StoredTopic;
  /** It has had the entries up to this one. */
  readonly after: number;
  readonly history: Required<History>;
  /** The greatest event time so far, and the commit time of the last row. */
  readonly latest: number;
  readonly writtenAt: number;
  /** Whether a bootstrap has ended. */
  readonly isLoaded: boolean;
  readonly reading: ViewReading | undefined;
}

export interface Meta {
  /** As of the checkpoint's `from`. */
  readonly generation: string;
  readonly manifest: Manifest;
  /** The views' clock. */
  readonly now: number;
  readonly topics: readonly (TopicState & { readonly sections: number })[];
  /** Those of the views whose state it has. */
  readonly builds: readonly string[];
}

export interface TopicCapture {
  readonly state: TopicState;
  readonly rows: readonly Rows[];
  readonly codec: RowCodec;
}

export interface Capture extends Pick<Meta, 'generation' | 'manifest' | 'now'> {
  readonly from: number;
  readonly total: number;
  readonly time: number;
  readonly topics: readonly TopicCapture[];
  /** By build. */
  readonly states: ReadonlyMap<string, Uint8Array>;
}

function sectionsOf(rows: readonly Rows[]): Rows[][] {
  const sections: Rows[][] = [];
  let [count, bytes] = [Infinity, Infinity];
  for (const run of rows) {
    if (count >= SECTION_ROWS || bytes >= SECTION_BYTES) {
      sections.push([]);
      count = bytes = 0;
    }
    sections[sections.length - 1].push(run);
    count += run.end - run.start;
    bytes += run.bytes;
  }
  return sections;
}

export async function writeBlob(
  ledger: Ledger,
  { generation, manifest, now, topics, states }: Capture,
  signal: AbortSignal,
): Promise<{ blob: string; size: number }> {
  const blob = newToken();
  let size = 0;
  const put = (section: string, data: Uint8Array): Promise<void> => {
    size += data.length;
    return ledger.persist((stream) => stream.putSection(blob, section, data), signal);
  };
  const listed: Meta['topics'][number][] = [];
  for (const { state, rows, codec } of topics) {
    const sections = sectionsOf(rows);
    for (const [n, runs] of sections.entries())
      await put(`rows ${state.stored.life} ${n}`, codec.encode(runs));
    listed.push({ ...state, sections: sections.length });
  }
  for (const [build, state] of states) await put(`state ${build}`, state);
  await put(
    'meta',
    toBytes({ v: VERSION, generation, manifest, now, topics: listed, builds: [...states.keys()] }),
  );
  return { blob, size };
}

/** What a reader needs next has been trimmed away, or belongs to a history that Redis has lost. */
export function placeGone({ name }: Ledger): RingsideError {
  return new RingsideError(
    'POSITION_EXPIRED',
    `Redis no longer holds the place reached in stream "${name}".`,
    { stream: name },
  );
}

function isSoundMeta({ manifest, topics, builds }: Meta): boolean {
  return (
    isSoundManifest(manifest) &&
    topics.every(
      ({ stored, history, sections }) => isSoundTopic(stored) && isText(history.epoch) && isCount(sections),
    ) &&
    builds.every(isText)
  );
}

export class BlobReader {
  private constructor(
    readonly meta: Meta,
    private readonly get: (section: string) => Promise<Uint8Array>,
  ) {}

  static async open(ledger: Ledger, blob: string, signal: AbortSignal): Promise<BlobReader> {
    const get = async (section: string): Promise<Uint8Array> => {
      const data = await ledger.persist((stream) => stream.getSection(blob, section), signal);
      if (!data) throw placeGone(ledger);
      return data;
    };
    return new BlobReader(decodeClone('a checkpoint', await get('meta'), isSoundMeta), get);
  }

  async *rowsOf({ stored, sections }: Meta['topics'][number]): AsyncGenerator<Uint8Array> {
    for (let n = 0; n < sections; n++) yield await this.get(`rows ${stored.life} ${n}`);
  }

  async states(): Promise<Map<string, Uint8Array>> {
    const states = new Map<string, Uint8Array>();
    for (const build of this.meta.builds) states.set(build, await this.get(`state ${build}`));
    return states;
  }
}
