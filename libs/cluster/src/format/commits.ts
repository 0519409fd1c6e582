// The entries that hold rows: `commits`, from writers, and `results`, from views. The header is JSON. The body is one
// Arrow IPC stream for each topic that has rows, and the commits' parts take those rows in order.
import { performance } from 'node:perf_hooks';
import { stamp, type Reading } from '../../../core/src/replicating.js';
import type { Rows } from '../../../data/src/index.js';
import type { RowCodec } from './arrow-rows.js';
import type { Stretch } from './arrow-writer.js';
import { damaged, decodeJson, isCount, isText, VERSION } from './version.js';

const WHAT = 'an entry of commits';

/** What a commit says beside its rows. */
export interface Remarks {
  readonly silent?: true;
  /** The keyed topics that are to hold nothing but its rows. */
  readonly replaced?: readonly string[];
  /** The sources whose bootstrap it ends. */
  readonly loaded?: readonly string[];
  readonly metadata?: string;
  /** In epoch milliseconds, if it is profiled. */
  readonly written?: number;
  /** For a connector on another replica: V8's structured clone, in base64. */
  readonly message?: { readonly source: string; readonly from: string; readonly body: string };
}

/** One with a single part and no remarks may stand for several, which the marks on its rows tell apart. */
export interface StoredCommit extends Remarks {
  /** `topic` is an index into the header's. A part with neither rows nor a watermark only names its topic. */
  readonly parts: readonly { readonly topic: number; readonly rows?: number; readonly watermark?: number }[];
}

/** How one build of a view is doing. */
export interface ViewReading extends Omit<Reading, 'view'> {
  readonly life: string;
  readonly build: string;
}

/** What `results` have beside their commits. */
export interface Progress {
  /** The views have had every entry up to this one. */
  readonly input?: number;
  /** Those that have changed, with their views' names. */
  readonly readings?: readonly (readonly [string, ViewReading])[];
}

export interface Header extends Progress {
  readonly topics: readonly { readonly name: string; readonly life: string; readonly bytes: number }[];
  readonly commits: readonly StoredCommit[];
}

export interface Target {
  readonly name: string;
  readonly codec: RowCodec;
}

export interface Draft<T extends Target = Target> {
  readonly parts: { readonly target: T; readonly runs: Stretch[]; readonly watermark?: number }[];
  readonly remarks: Remarks | undefined;
}

/** A profile's stamps count from the start of one machine. This is what makes them epoch milliseconds. */
export function stampOrigin(): number {
  return performance.timeOrigin + performance.now() - stamp();
}

export function encodeCommits<T extends Target>(
  drafts: readonly Draft<T>[],
  lifeOf: (target: T) => string,
  progress?: Progress,
): { header: string; body: Uint8Array } {
  const tables = new Map<T, { readonly topic: number; readonly runs: Stretch[] }>();
  const commits = drafts.map(({ parts, remarks }): StoredCommit => ({
    ...remarks,
    parts: parts.map(({ target, runs, watermark }) => {
      const table = tables.get(target) ?? { topic: tables.size, runs: [] };
      tables.set(target, table);
      let rows = 0;
      for (const run of runs) {
        table.runs.push(run);
        rows += run.end - run.start;
      }
      return {
        topic: table.topic,
        rows: rows || undefined,
        watermark: watermark === -Infinity ? undefined : watermark,
      };
    }),
  }));
  const bodies = Array.from(tables, ([{ codec }, { runs }]) =>
    runs.length > 0 ? codec.encode(runs) : new Uint8Array(0),
  );
  const topics = Array.from(tables.keys(), (target, n) => ({
    name: target.name,
    life: lifeOf(target),
    bytes: bodies[n].length,
  }));
  return {
    header: JSON.stringify({ v: VERSION, topics, commits, ...progress }),
    body: bodies.length === 1 ? bodies[0] : Buffer.concat(bodies),
  };
}

function isSoundCommit(
  { parts, loaded = [], replaced = [], metadata }: StoredCommit,
  topics: number,
): boolean {
  return (
    parts.every(
      ({ topic, rows = 0, watermark }) =>
        isCount(topic) && topic < topics && isCount(rows) && typeof (watermark ?? 0) === 'number',
    ) &&
    loaded.every(isText) &&
    replaced.every(isText) &&
    isText(metadata ?? '')
  );
}

export function decodeHeader(header: string, bodyBytes: number): Header {
  return decodeJson<Header>(
    WHAT,
    header,
    ({ topics, commits, input = 0, readings = [] }) =>
      topics.every(({ name, life, bytes }) => isText(name) && isText(life) && isCount(bytes)) &&
      topics.reduce((sum, { bytes }) => sum + bytes, 0) === bodyBytes &&
      commits.every((commit) => isSoundCommit(commit, topics.length)) &&
      isCount(input) &&
      readings.every(([name, { life }]) => isText(name) && isText(life)),
  );
}

/** The rows of each of the header's topics that has any, and a codec. Its parts take exactly those. */
export function decodeRows(
  { topics, commits }: Header,
  body: Uint8Array,
  codecOf: (topic: number) => RowCodec | undefined,
): (Rows | undefined)[] {
  const taken = topics.map(() => 0);
  for (const { parts } of commits) for (const { topic, rows = 0 } of parts) taken[topic] += rows;
  let offset = 0;
  return topics.map(({ bytes }, n) => {
    const data = body.subarray(offset, (offset += bytes));
    const codec = codecOf(n);
    const rows = bytes > 0 ? codec?.decode(data) : undefined;
    if (codec && taken[n] !== (rows?.end ?? 0)) throw damaged(WHAT);
    return rows;
  });
}
