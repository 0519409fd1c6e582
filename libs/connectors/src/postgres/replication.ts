import { randomBytes } from 'node:crypto';
import type { Socket } from 'node:net';
import { malformed, shown } from './malformed.js';
import type { Settings } from './options.js';
import { ReadPacer } from './read-pacer.js';
import { failure } from './failure.js';
import { quote } from './quote.js';
import type { Session } from './session.js';

const [COPY_DATA, ERROR, COPY_DONE, COMPLETE, WAL_DATA, KEEPALIVE] = Array.from('dEcCwk', (each) =>
  each.charCodeAt(0),
);
/** The start of the copy, a notice, a changed parameter and a notification say nothing of the tables. */
const IGNORED = Array.from('WNSA', (each) => each.charCodeAt(0));
/** A type and a length. */
const HEADER = 5;
/** A type, two positions and a time. */
const WAL_HEADER = 25;
/** A type, a position, a time and a flag. */
const KEEPALIVE_BYTES = 18;
/** Postgres builds a message in one allocation, of less than 1 GiB. */
const MAX_FRAME_BYTES = 2 ** 30 + HEADER;
/** The socket is not read while so much waits. */
const MAX_WAITING_BYTES = 2 ** 20;
const POSTGRES_EPOCH = Date.UTC(2000, 0, 1);

export interface Slot {
  readonly name: string;
  /** Where the stream starts. */
  readonly position: string;
  /** What the tables held at that position. It lasts until the session's next command. */
  readonly snapshot: string;
}

export interface Start extends Omit<Slot, 'snapshot'> {
  /** The session's `wal_sender_timeout`, in milliseconds. */
  readonly timeout: number;
}

/** Has the server notice a replication session whose host is gone, and gives its `wal_sender_timeout`. */
export async function configure(session: Session): Promise<number> {
  // A server that waits for transactions does not otherwise notice that we are gone. Postgres 13 and Windows lack it.
  // The next query starts its timer, which a replication command does not.
  await session.query(`SET client_connection_check_interval = '1s'`).catch(() => undefined);
  const [[timeout]] = await session.query(
    `SELECT setting FROM pg_settings WHERE name = 'wal_sender_timeout'`,
  );
  // Without one, the server would keep the slot of a host that has vanished.
  if (timeout === '0') await session.query(`SET wal_sender_timeout = '60s'`);
  return Number(timeout) || 60_000;
}

/** Without a name it is temporary: Postgres drops it when its session ends, however that happens. */
export async function createSlot(session: Session, permanent?: string): Promise<Slot> {
  const name = permanent ?? `ringside_${randomBytes(8).toString('hex')}`;
  const [[, position, snapshot]] = await session.query(
    `CREATE_REPLICATION_SLOT ${quote(name)} ${permanent ? '' : 'TEMPORARY '}LOGICAL pgoutput EXPORT_SNAPSHOT`,
  );
  return { name, position: String(position), snapshot: String(snapshot) };
}

function frame(type: string, body: Buffer): Buffer {
  const header = Buffer.alloc(HEADER, type);
  header.writeUInt32BE(body.length + 4, 1);
  return Buffer.concat([header, body]);
}

function serverError(body: Buffer): Error {
  const fields = body.toString().split('\0');
  const field = (type: string): string | undefined => fields.find((each) => each[0] === type)?.slice(1);
  return Object.assign(new Error(field('M')), { code: field('C'), hint: field('H') });
}

/**
 * The stream of a slot. It takes the socket over from `pg`, which would make two objects and an event of every row and
 * cannot be made to wait.
 */
export class ReplicationStream {
  /** After `next`, the plugin's message lies between `start` and `end` of this. */
  bytes: Buffer = Buffer.alloc(0);
  start = 0;
  end = 0;
  /** Every transaction before this has been written to the sources. */
  done = 0n;
  /** The server may forget its log up to here. */
  confirmed = (): bigint => this.done;
  /** Between transactions, all that the server has read is done with, whether or not it concerned our tables. */
  inTransaction = false;
  private readonly socket: Socket;
  private readonly timer: NodeJS.Timeout;
  private readonly pacer = new ReadPacer();
  private readonly waiting: Buffer[] = [];
  private waitingBytes = 0;
  /** How long the frame at `end` is, as far as is known. */
  private needed = HEADER;
  private wake: (() => void) | undefined = undefined;
  private error: Error | undefined = undefined;
  private silence = 0;

  constructor(
    session: Session,
    private readonly settings: Settings,
    slot: Start,
    publications: readonly string[],
  ) {
    const socket = (this.socket = session.socket);
    socket.removeAllListeners('data');
    socket.on('data', (chunk: Buffer) => this.receive(chunk));
    socket.on('error', (error) => this.fail(error));
    socket.on('close', () => this.fail(new Error('the connection was terminated')));
    if (socket.destroyed) this.fail(new Error('the connection was terminated'));
    const names = publications.map(quote).join(',').replaceAll("'", "''");
    const options = `proto_version '1', publication_names '${names}'`;
    socket.write(
      frame(
        'Q',
        Buffer.from(`START_REPLICATION SLOT ${quote(slot.name)} LOGICAL ${slot.position} (${options})\0`),
      ),
    );
    // The server's own keepalives may lie behind rows that there is no room for, so ours go by the clock.
    const interval = Math.min(slot.timeout / 4, 1000);
    this.timer = setInterval(() => this.beat(interval, Math.max(slot.timeout, 5000)), interval);
  }

  /** Moves to the plugin's next message, or answers that `more` must be awaited first. */
  next(): boolean {
    for (const { bytes } = this; ;) {
      const at = this.end;
      const left = bytes.length - at;
      const size = (this.needed = left < HEADER ? HEADER : 1 + bytes.readUInt32BE(at + 1));
      if (size < HEADER || size > MAX_FRAME_BYTES)
        throw malformed(`frame ${shown(bytes[at])}`, `it has a length of ${size - 1}`);
      if (left < size) return false;
      this.end = at + size;
      if (size > HEADER + WAL_HEADER && bytes[at] === COPY_DATA && bytes[at + HEADER] === WAL_DATA) {
        this.start = at + HEADER + WAL_HEADER;
        this.pacer.messages++;
        return true;
      }
      this.control(bytes[at], bytes.subarray(at + HEADER, this.end));
    }
  }

  /** Resolves once another frame has come whole. */
  async more(): Promise<void> {
    const rest = this.bytes.subarray(this.end);
    while (rest.length + this.waitingBytes < this.needed) {
      if (this.error) throw this.lost(this.error);
      this.socket.resume();
      this.pacer.beforeWaiting();
      await new Promise<void>((resolve) => (this.wake = resolve));
    }
    const parts = [rest];
    let size = rest.length;
    // One read at a time keeps what is being decoded small enough for the processor's cache.
    while (size < this.needed) size += parts[parts.push(this.waiting.shift() as Buffer) - 1].length;
    this.waitingBytes -= size - rest.length;
    this.bytes = rest.length === 0 && parts.length === 2 ? parts[1] : Buffer.concat(parts, size);
    this.end = 0;
  }

  close(): void {
    clearInterval(this.timer);
    this.socket.resume();
  }

  private receive(chunk: Buffer): void {
    this.silence = 0;
    this.waiting.push(chunk);
    this.waitingBytes += chunk.length;
    if (!this.wake && this.waitingBytes > MAX_WAITING_BYTES) this.socket.pause();
    this.rouse();
  }

  private fail(error: Error): void {
    this.error ??= error;
    this.rouse();
  }

  private rouse(): void {
    this.wake?.();
    this.wake = undefined;
  }

  private lost(error: Error): Error {
    return failure(this.settings, 'lost its replication stream', error);
  }

  /** Takes a frame that has no message of the plugin's. */
  private control(type: number, body: Buffer): void {
    const isData = type === COPY_DATA;
    if (isData && body[0] === KEEPALIVE && body.length >= KEEPALIVE_BYTES) return this.keepalive(body);
    if (IGNORED.includes(type)) return;
    if (type === ERROR) throw this.lost(serverError(body));
    if (type === COPY_DONE || type === COMPLETE) throw this.lost(new Error('the server terminated it'));
    const isShort = isData && (body.length === 0 || body[0] === WAL_DATA || body[0] === KEEPALIVE);
    throw malformed(`frame ${shown(type)}`, isShort ? 'it ends early' : 'it is of no known kind');
  }

  private keepalive(body: Buffer): void {
    const read = body.readBigUInt64BE(1);
    if (!this.inTransaction && read > this.done) this.done = read;
    if (body[17] === 1) this.report(false);
  }

  /** Silence counts only while we are listening. */
  private beat(interval: number, limit: number): void {
    if (this.wake) this.silence += interval;
    if (this.silence > limit) this.fail(new Error(`timeout, as the server has sent nothing for ${limit} ms`));
    else this.report(this.silence > 0);
  }

  private report(wantsReply: boolean): void {
    const body = Buffer.alloc(34);
    body.write('r');
    // Written, flushed and applied.
    body.writeBigUInt64BE(this.done, 1);
    for (const at of [9, 17]) body.writeBigUInt64BE(this.confirmed(), at);
    body.writeBigInt64BE(BigInt(Date.now() - POSTGRES_EPOCH) * 1000n, 25);
    body[33] = Number(wantsReply);
    if (this.socket.writable && !this.socket.writableNeedDrain) this.socket.write(frame('d', body));
  }
}
