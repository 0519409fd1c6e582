import { createHash } from 'node:crypto';
import { open, stat, type FileHandle } from 'node:fs/promises';
import { toError } from '../../../data/src/index.js';
import { invalidFile, unreadableFile } from './invalid-file.js';
import type { FileSettings } from './options.js';

/** So much is parsed in one turn of the event loop. */
const TEXT_CHUNK = 16 * 1024;
const BINARY_CHUNK = 256 * 1024;

export function lineBreaksIn(text: string): number {
  return text.match(/\r\n?|\n/g)?.length ?? 0;
}

/** A file as it was when it was opened: what is appended later, or moved into its place, is not seen. */
export class OpenFile {
  private constructor(
    readonly settings: FileSettings,
    private readonly handle: FileHandle,
    readonly size: number,
    private readonly signal: AbortSignal,
  ) {}

  static async open(settings: FileSettings, signal: AbortSignal): Promise<OpenFile> {
    let handle: FileHandle | undefined;
    try {
      // Before it is opened, since opening a pipe waits for a writer.
      if (!(await stat(settings.path)).isFile()) throw new Error('it is not a regular file');
      handle = await open(settings.path);
      return new OpenFile(settings, handle, (await handle.stat()).size, signal);
    } catch (error) {
      await handle?.close();
      throw unreadableFile(settings, toError(error).message, error);
    }
  }

  close(): Promise<void> {
    return this.handle.close();
  }

  /** Gives fewer than `length` bytes only at the end. */
  async read(position: number, length: number): Promise<Uint8Array> {
    this.signal.throwIfAborted();
    const bytes = new Uint8Array(Math.max(0, Math.min(length, this.size - position)));
    for (let at = 0; at < bytes.length;) {
      const { bytesRead } = await this.handle
        .read(bytes, at, bytes.length - at, position + at)
        .catch((error) => {
          throw unreadableFile(this.settings, toError(error).message, error);
        });
      if (bytesRead === 0) throw unreadableFile(this.settings, 'it became shorter while it was being read');
      at += bytesRead;
    }
    return bytes;
  }

  async *bytes(start: number, end: number, chunk = BINARY_CHUNK): AsyncGenerator<Uint8Array> {
    for (let at = start; at < end; at += chunk) yield await this.read(at, Math.min(chunk, end - at));
  }

  /** Of the first `length` bytes. */
  async digest(length: number): Promise<string> {
    const hash = createHash('sha256');
    for await (const bytes of this.bytes(0, length)) hash.update(bytes);
    return hash.digest('base64url').slice(0, 22);
  }

  async *text(): AsyncGenerator<string> {
    const mark = Buffer.from(await this.read(0, 2)).toString('hex');
    const encoding = { fffe: 'utf-16le', feff: 'utf-16be' }[mark] ?? this.settings.encoding ?? 'utf-8';
    const decoder = new TextDecoder(encoding, { fatal: true });
    let line = 1;
    let endsInReturn = false;
    const decode = (bytes?: Uint8Array): string => {
      try {
        return decoder.decode(bytes, { stream: bytes !== undefined });
      } catch {
        // A chunk may start inside a character, which is not the fault.
        const [before] = new TextDecoder(encoding)
          .decode(bytes)
          .replace(/^\uFFFD+/, '')
          .split('\uFFFD');
        const reason = `it is not ${encoding} text. Save it as UTF-8, or set option "encoding", such as "windows-1252".`;
        throw invalidFile(this.settings, { line: line + lineBreaksIn(before), option: 'encoding' }, reason);
      }
    };
    for await (const bytes of this.bytes(0, this.size, TEXT_CHUNK)) {
      const text = decode(bytes);
      line += lineBreaksIn(text) - Number(endsInReturn && text[0] === '\n');
      endsInReturn = text.endsWith('\r');
      yield text;
    }
    yield decode();
  }
}
