import { damaged } from '../format/version.js';
import { blobKey, Blobs } from './blobs.js';
import { APPEND } from './lua/append.js';
import { READ_HASH } from './lua/contents.js';
import { CLEAR, PUBLISH, TRIM } from './lua/retention.js';
import { FORMAT, type Script } from './lua/script.js';
import { join, split } from './pieces.js';
import { RedisSpace, textOf, type Access } from './redis-space.js';
import type {
  Append,
  Appended,
  Checkpoint,
  EntryKind,
  Lease,
  Report,
  StoredEntry,
  Stream,
  StreamState,
} from './store.js';

/** Well below the 512 MiB that Redis takes as one argument. */
const BODY_PIECE_SIZE = 16 * 2 ** 20;

export class RedisStream implements Stream {
  private readonly space: RedisSpace;
  private readonly blobs: Blobs;

  constructor(
    private readonly access: Access,
    prefix: string,
    readonly name: string,
  ) {
    this.space = new RedisSpace(access, `${prefix}:${name}`, true);
    this.blobs = new Blobs(this.space, access.send);
  }

  async report(report: Report): Promise<StreamState> {
    const { state, head, rest } = await this.space.report(report);
    const [trimmed, total, held, version, floor, floorId, listings, sealedTo, movedTo] = rest;
    const floorName = textOf(floor);
    return {
      ...state,
      head,
      trimmed: trimmed as number,
      total: total as number,
      held: held as number,
      version: String(version),
      floor: floorName === undefined ? undefined : { name: floorName, id: floorId as number },
      listings: (listings as Buffer[]).map(String),
      sealedTo: textOf(sealedTo),
      movedTo: textOf(movedTo),
    };
  }

  watch(listener: (head: number | undefined, entry?: StoredEntry) => void): () => void {
    return this.space.watch((head, message) => listener(head, message && this.entryIn(message)));
  }

  async append(append: Append): Promise<Appended> {
    const { producer, counter, once, version, nextVersion, values, attach, kind } = append;
    const keys = [`producer:${producer}`, 'once', 'values'];
    if (attach !== undefined) keys.push('attachments', blobKey(attach));
    const lease = append.lease && { name: append.lease.name, token: append.lease.token };
    const needsBlob = attach !== undefined && this.blobs.hasBegun(attach);
    const [head, answer, ...rest] = await this.space.change(
      APPEND,
      keys,
      { counter, once, lease, version, nextVersion, values, attach, needsBlob, kind },
      [append.header, ...split(append.body, BODY_PIECE_SIZE)],
    );
    const outcome = String(answer) as Appended['outcome'];
    if (outcome === 'repeated') return { outcome, id: rest[0] as number };
    if (outcome !== 'appended') return { outcome };
    const [generation, time, total, held] = rest as [Buffer, number, number, number];
    return { outcome, id: head, generation: generation.toString(), time, total, held };
  }

  async read(after: number, count: number): Promise<StoredEntry[]> {
    if (count < 1) return [];
    const key = this.space.key('entries');
    const reply = await this.access.send('xrange', [key, `${after + 1}-0`, '+', 'COUNT', count], key);
    return (reply as [Buffer, Buffer[]][]).map(([redisId, fields]) => {
      const id = parseInt(redisId.toString(), 10);
      // The fields of this format have a fixed order, and every format starts with its number.
      const text = (index: number): string => fields[2 * index + 1].toString();
      this.checkFormat(`entry ${id} of ${key}`, text(0));
      if (fields.length < 14) throw damaged(`an entry, ${id} of ${key},`);
      this.space.sightings.note(Number(text(2)), id);
      return {
        id,
        generation: text(1),
        time: Number(text(3)),
        total: Number(text(4)),
        kind: text(5) as EntryKind,
        header: text(6),
        body: join(fields.filter((_, index) => index > 13 && index % 2 === 1)),
      };
    });
  }

  async manifest(): Promise<{ readonly version: string; readonly body: Uint8Array } | undefined> {
    const key = this.space.key('state');
    const reply = await this.access.send('hmget', [key, 'format', 'version', 'manifest'], key);
    const [format, version, body] = reply as (Buffer | null)[];
    if (format) this.checkFormat(key, format.toString());
    return version && body ? { version: version.toString(), body: join([body]) } : undefined;
  }

  async values(): Promise<Record<string, string>> {
    return Object.fromEntries(await this.readHash('values'));
  }

  putSection(blob: string, section: string, data: Uint8Array): Promise<void> {
    return this.blobs.put(blob, section, data);
  }

  getSection(blob: string, section: string): Promise<Uint8Array | undefined> {
    return this.blobs.get(blob, section);
  }

  publish({ name, token }: Lease, checkpoint: Checkpoint, replaces: readonly string[]): Promise<boolean> {
    // A checkpoint with no sections has no key to be gone.
    const needsBlob = checkpoint.size > 0 || this.blobs.hasBegun(checkpoint.blob);
    const request = { lease: { name, token }, checkpoint, replaces, needsBlob };
    return this.changeBlobs(PUBLISH, request, [checkpoint.blob, ...replaces]);
  }

  async checkpoints(): Promise<Checkpoint[]> {
    return (await this.readHash('checkpoints'))
      .map(([blob, text]) => {
        const [from, to, order, total, time, size] = text.split(' ').map(Number);
        return { order, checkpoint: { blob, from, to, total, time, size } };
      })
      .sort(
        (a, b) =>
          a.checkpoint.from - b.checkpoint.from || a.checkpoint.to - b.checkpoint.to || a.order - b.order,
      )
      .map(({ checkpoint }) => checkpoint);
  }

  trim({ name, token }: Lease, blob: string): Promise<boolean> {
    return this.changeBlobs(TRIM, { lease: { name, token }, blob }, []);
  }

  clear(): Promise<boolean> {
    return this.changeBlobs(CLEAR, {}, [], ['values', 'once', 'listings']);
  }

  /** Runs a script of lua/retention.ts until it has been given the key of every blob that it is to delete. */
  private async changeBlobs(
    script: Script,
    request: object,
    blobs: readonly string[],
    others: readonly string[] = [],
  ): Promise<boolean> {
    const keys = ['checkpoints', 'attachments', 'pins', ...blobs.map(blobKey), ...others];
    const [, answer, needed] = await this.space.change(script, keys, { ...request, blobs });
    if (String(answer) !== 'needs') return String(answer) === 'done';
    const more = new Set([...blobs, ...(needed as Buffer[]).map(String)]);
    return this.changeBlobs(script, request, [...more], others);
  }

  private async readHash(name: string): Promise<[string, string][]> {
    const flat = ((await this.space.run(READ_HASH, [name], {})) as Buffer[]).map(String);
    return Array.from({ length: flat.length / 2 }, (_, index) => [flat[2 * index], flat[2 * index + 1]]);
  }

  /** The line `id format generation span time total kind headerBytes`, then the header and the body. */
  private entryIn(message: Buffer): StoredEntry | undefined {
    const start = message.indexOf(10) + 1;
    const [id, format, generation, span, time, total, kind, size] = message
      .toString('latin1', 0, start)
      .split(' ');
    if (Number(format) !== FORMAT) return undefined;
    const end = start + Number(size);
    this.space.sightings.note(Number(span), Number(id));
    return {
      id: Number(id),
      generation,
      time: Number(time),
      total: Number(total),
      kind: kind as EntryKind,
      header: message.toString('utf8', start, end),
      body: join([message.subarray(end)]),
    };
  }

  private checkFormat(what: string, format: string): void {
    if (Number(format) !== FORMAT) throw this.access.explain(`FORMAT ${what} has format ${format}`);
  }
}
