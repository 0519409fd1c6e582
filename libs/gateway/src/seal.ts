import { createCipheriv, createDecipheriv, createHmac, hash, randomFillSync, type Cipher } from 'node:crypto';
import { storedKeyText, type Chunk, type Point, type Schema } from '../../data/src/index.js';
import type { Scope } from './scope.js';

const VERSION = 'w1.';
const SEALED = /^w1\.[\w-]{43}$/;
/**
 * Two blocks: one for the sequence, one for the offset after a silent commit or 0. Both start with one nonce, so that
 * equal points give different positions, and a wrong key shows.
 */
const [NUMBER, NUMBER_BYTES, BLOCK] = [10, 6, 16];
/** Where the nonce counts. Its first byte says in its lowest bit which block it is in, lest the two be swapped. */
const COUNTER = 4;
const MASK_CHARACTERS = 22;

type KeyReader = (chunk: Chunk, at: number) => string;
const plainKeys = new WeakMap<Schema, KeyReader>();

/**
 * Makes the positions and keys of one scope say nothing of what lies outside it. A plain position counts every tenant's
 * changes, and would resume under another grant with the wrong rows. A plain key spells out its columns.
 */
export class Seal {
  /** Not there for an append-only topic. */
  readonly keyAt: KeyReader | undefined;
  private readonly key: Buffer;
  private cipher?: Cipher;
  private readonly blocks = randomFillSync(Buffer.alloc(2 * BLOCK));

  constructor(secret: Buffer | string, { digest, topic: { schema }, columns }: Scope) {
    const derived = createHmac('sha256', secret).update(digest).digest();
    this.blocks[0] &= ~1;
    this.key = derived.subarray(0, BLOCK);
    if (!schema.keyed) return;
    const plain = plainKeys.get(schema) ?? storedKeyText(schema);
    plainKeys.set(schema, plain);
    const salt = derived.toString('hex', BLOCK);
    // JSON keeps lone surrogates apart, which UTF-8 would not.
    this.keyAt = schema.key.every((column) => columns.includes(column))
      ? plain
      : (chunk, at) =>
          hash('sha256', salt + JSON.stringify(plain(chunk, at)), 'base64url').slice(0, MASK_CHARACTERS);
  }

  position(point: Point): string {
    const [sequence, loadedTo = 0] = typeof point === 'number' ? [point] : point.split('+').map(Number);
    const { blocks } = this;
    blocks.writeUInt32BE((blocks.readUInt32BE(COUNTER) + 1) >>> 0, COUNTER);
    blocks.copyWithin(BLOCK, 0, NUMBER);
    // Equal blocks would decrypt to equal blocks under any key.
    blocks[BLOCK] ^= 1;
    blocks.writeUIntBE(sequence, NUMBER, NUMBER_BYTES);
    blocks.writeUIntBE(loadedTo, BLOCK + NUMBER, NUMBER_BYTES);
    this.cipher ??= createCipheriv('aes-128-ecb', this.key, null).setAutoPadding(false);
    return VERSION + this.cipher.update(blocks).toString('base64url');
  }

  /** `undefined` for a position of another scope, epoch or version, and for any other text. */
  pointOf(position: string | undefined): Point | undefined {
    if (position === undefined || !SEALED.test(position)) return undefined;
    const decipher = createDecipheriv('aes-128-ecb', this.key, null).setAutoPadding(false);
    const blocks = decipher.update(Buffer.from(position.slice(VERSION.length), 'base64url'));
    blocks[BLOCK] ^= 1;
    if (blocks[0] & 1 || blocks.compare(blocks, BLOCK, BLOCK + NUMBER, 0, NUMBER) !== 0) return undefined;
    const [sequence, loadedTo] = [0, BLOCK].map((block) => blocks.readUIntBE(block + NUMBER, NUMBER_BYTES));
    return loadedTo > 0 ? `${sequence}+${loadedTo}` : sequence;
  }
}
