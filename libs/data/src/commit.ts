import type { Chunk, Layout } from './chunk.js';

/** Rows of one topic within a commit. */
export interface Rows {
  readonly chunk: Chunk;
  readonly start: number;
  readonly end: number;
  readonly bytes: number;
  /** The chunk is someone else's memory: whoever needs the rows after the call that brought them copies them. */
  readonly borrowed: boolean;
}

/** One step of a commit. `topic` is whatever stands for a topic on the thread that holds the commit. */
export type Part<Topic> =
  | { readonly topic: Topic; readonly rows: Rows; readonly timestamp?: number }
  | { readonly topic: Topic; readonly rows?: undefined; readonly watermark: number };

/** What a commit says beside its rows. It is plain JSON. */
export interface Note {
  /** Where the connector stands in its upstream after this commit. */
  readonly offset?: string;
  /** The keyed sources that are to hold nothing but this commit's rows. Each has a part in it. */
  readonly replaced?: readonly string[];
  /** The connector's sources now have their existing rows. */
  readonly ready?: true;
  /** The writer's own, as JSON text. */
  readonly metadata?: string;
  /** When the write was called, if the commit is profiled. */
  readonly written?: number;
}

/** Writes that become visible together. They belong to one thread and may span its topics. */
export interface Commit<Topic> {
  readonly parts: readonly Part<Topic>[];
  /** A bootstrap: it fills tables and snapshots, and fires no live change. */
  readonly silent?: boolean;
  readonly note?: Note;
  /** A text that followed its rows across a link. A connector's is its `note`, as JSON. */
  readonly postscript?: string;
}

/** What a watermark counts towards byte bounds. */
export const WATERMARK_BYTES = 128;

export function ownRows(layout: Layout, rows: Rows): Rows {
  if (!rows.borrowed) return rows;
  const { chunk, start, end, bytes } = rows;
  return { chunk: layout.slice(chunk, start, end), start: 0, end: end - start, bytes, borrowed: false };
}

export function bytesOf<Topic>({ parts }: Commit<Topic>): number {
  return parts.reduce((sum, part) => sum + (part.rows?.bytes ?? WATERMARK_BYTES), 0);
}
