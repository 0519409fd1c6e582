import type { IncomingMessage } from 'node:http';
import { finished } from 'node:stream';
import { promisify } from 'node:util';
import { gunzip } from 'node:zlib';
import { refusal } from './refusal.js';

/** All the bodies that are being read or written may take this, or four of the largest if that is more. */
const MIN_BUDGET = 64 * 2 ** 20;

/** Reads request bodies, within a bound for each and one for all together. */
export class BodyReader {
  private held = 0;
  /** Bodies are inflated one at a time, since what each comes to is known only afterwards. */
  private inflating: Promise<unknown> = Promise.resolve();

  constructor(private readonly maxBytes: number) {}

  /** Refuses what the headers alone show to be unreadable. */
  check({ headers }: IncomingMessage): void {
    if (!/^(gzip|identity|)$/i.test(headers['content-encoding'] ?? ''))
      throw refusal(415, 'UNSUPPORTED_MEDIA_TYPE', 'Content-Encoding must be gzip, or left out.');
    if (Number(headers['content-length']) > this.maxBytes) throw this.tooLarge();
  }

  /** The body counts as held until `use` has settled. */
  async read(request: IncomingMessage, use: (body: Buffer) => Promise<void>): Promise<void> {
    let mine = 0;
    const hold = (bytes: number): void => {
      mine += bytes;
      this.held += bytes;
      if (this.held > Math.max(MIN_BUDGET, 4 * this.maxBytes))
        throw refusal(429, 'BUSY', 'Too many large requests are being read.');
    };
    try {
      let body = await this.collect(request, hold);
      if (request.headers['content-encoding']?.toLowerCase() === 'gzip') {
        const inflated = this.inflating.then(this.inflate.bind(this, body));
        this.inflating = inflated.then(
          () => undefined,
          () => undefined,
        );
        body = await inflated;
        hold(body.length - mine);
      }
      await use(body);
    } finally {
      this.held -= mine;
    }
  }

  private collect(request: IncomingMessage, hold: (bytes: number) => void): Promise<Buffer> {
    if (request.readableDidRead)
      throw new Error(
        'RingsideIngestModule: a middleware or hook has read the body already. Exclude the ingest route from it.',
      );
    return new Promise((resolve, reject: (error: Error) => void) => {
      const chunks: Buffer[] = [];
      let size = 0;
      const take = (chunk: Buffer): void => {
        try {
          if ((size += chunk.length) > this.maxBytes) throw this.tooLarge();
          hold(chunk.length);
          chunks.push(chunk);
        } catch (error) {
          // The rest is discarded as it comes. Closing the socket would keep the sender from reading the answer.
          request.off('data', take);
          chunks.length = 0;
          reject(error as Error);
        }
      };
      request.on('data', take);
      finished(request, (error) =>
        error
          ? reject(refusal(400, 'INVALID_BODY', 'The body was cut short.'))
          : resolve(Buffer.concat(chunks)),
      );
    });
  }

  private async inflate(body: Buffer): Promise<Buffer> {
    try {
      return await promisify(gunzip)(body, { maxOutputLength: this.maxBytes });
    } catch (error) {
      const { code, message } = error as Error & { code?: string };
      if (code === 'ERR_BUFFER_TOO_LARGE') throw this.tooLarge();
      throw refusal(400, 'INVALID_BODY', `The body is not gzip: ${message}.`);
    }
  }

  private tooLarge(): Error {
    return refusal(413, 'LIMIT_EXCEEDED', `A body may hold at most ${this.maxBytes} bytes. Split it.`);
  }
}
