import { damaged, isCount } from '../format/version.js';
import { PUT_PIECE } from './lua/contents.js';
import type { Send } from './link.js';
import { split } from './pieces.js';
import type { RedisSpace } from './redis-space.js';

/** Pieces go one at a time, so this is the most that an append waits behind. */
const PIECE_SIZE = 2 ** 20;
/** A section was one Buffer, and Node 20 makes none that is larger. */
const MAX_SECTION_BYTES = 2 ** 32;
const BLOBS_REMEMBERED = 256;

export function blobKey(blob: string): string {
  return `blob:${blob}`;
}

/** A blob is a hash. A section has the fields `0:<section>`, `1:<section>` and so on, and last of all `size:<section>`. */
export class Blobs {
  private readonly begun = new Set<string>();

  constructor(
    private readonly space: RedisSpace,
    private readonly send: Send,
  ) {}

  /** Whether this process has lately stored some of it, so that its absence means that it has gone. */
  hasBegun(blob: string): boolean {
    return this.begun.has(blob);
  }

  async put(blob: string, section: string, data: Uint8Array): Promise<void> {
    const pieces = split(data, PIECE_SIZE);
    for (const [index, piece] of pieces.entries()) {
      const size = index === pieces.length - 1 ? [`size:${section}`, data.length] : [];
      const fields = [`${index}:${section}`, piece, ...size];
      await this.space.run(PUT_PIECE, [blobKey(blob)], { begun: this.hasBegun(blob) }, fields);
      this.begun.add(blob);
      if (this.begun.size > BLOBS_REMEMBERED) this.begun.delete([...this.begun][0]);
    }
  }

  async get(blob: string, section: string): Promise<Uint8Array | undefined> {
    const key = this.space.key(blobKey(blob));
    const field = (name: string | number): Promise<Buffer | null> =>
      this.send('hget', [key, `${name}:${section}`], key) as Promise<Buffer | null>;
    const size = await field('size');
    if (!size) return undefined;
    const length = Number(size.toString());
    if (!isCount(length) || length > MAX_SECTION_BYTES) throw damaged('a checkpoint');
    const data = new Uint8Array(length);
    for (let index = 0, offset = 0; offset < data.length; index++) {
      const piece = await field(index);
      if (!piece) return undefined;
      if (piece.length > length - offset) throw damaged('a checkpoint');
      data.set(piece, offset);
      offset += piece.length;
    }
    return data;
  }
}
