import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import type { Failure, Transport } from '../outbound/delivery.js';
import type { Parcel } from '../outbound/parcels.js';
import type { Pems } from '../outbound/tls.js';
import { webhookHeaders } from './signature.js';

export interface Endpoint {
  readonly reaction: string;
  readonly url: URL;
  readonly headers: Readonly<Record<string, string>>;
  readonly keys: readonly Buffer[];
  readonly tls: Pems | undefined;
}

/** A response is read only so that its connection can be used again. */
const MAX_RESPONSE_BYTES = 65_536;
/** Under the 5 s after which Node's and Apache's servers close an idle connection. */
const IDLE = 4000;

/** In milliseconds. A date is measured by the server's own clock, if it has sent that. */
function retryAfterOf({ headers }: IncomingMessage): number | undefined {
  const text = headers['retry-after'] ?? '';
  if (/^\d+(\.\d+)?$/.test(text)) return Number(text) * 1000;
  // The oldest form of an HTTP date names no zone, and means GMT.
  const date = Date.parse(text.endsWith('GMT') ? text : `${text} GMT`);
  return date - (Date.parse(headers.date ?? '') || Date.now()) || undefined;
}

function failureOf(response: IncomingMessage): Failure | undefined {
  const { statusCode: status = 0 } = response;
  if (status >= 200 && status < 300) return undefined;
  const mayPass =
    [408, 409, 425, 429].includes(status) || (status >= 500 && status !== 501 && status !== 505);
  const redirect = status >= 300 && status < 400 ? ', and redirects are not followed' : '';
  const reason = `it answered ${status}${redirect}`;
  return { reason, status, isFinal: !mayPass, retryAfter: retryAfterOf(response) };
}

export class HttpTransport implements Transport {
  private readonly client: typeof http | typeof https;
  private readonly agent: http.Agent;

  constructor(private readonly endpoint: Endpoint) {
    this.client = endpoint.url.protocol === 'https:' ? https : http;
    this.agent = new this.client.Agent({ keepAlive: true, timeout: IDLE, ...endpoint.tls });
  }

  send({ id, json }: Parcel, timeout: number, signal: AbortSignal): Promise<Failure | undefined> {
    const { reaction, url, keys } = this.endpoint;
    const body = Buffer.from(`{"reaction":"${reaction}","changes":${json}}`);
    const headers = {
      'content-type': 'application/json',
      'user-agent': 'nestjs-ringside',
      ...this.endpoint.headers,
      'content-length': body.length,
      'idempotency-key': id,
      ...webhookHeaders(id, body, keys),
    };
    return new Promise((resolve) => {
      let response: IncomingMessage | undefined;
      let reason: string | undefined;
      const request = this.client.request(url, { method: 'POST', headers, agent: this.agent, signal });
      const timer = setTimeout(() => {
        reason ??= `it had not answered after ${timeout} ms`;
        request.destroy();
      }, timeout);
      request.on('response', (answer) => {
        let left = MAX_RESPONSE_BYTES;
        response = answer.on('data', ({ length }: Buffer) => (left -= length) < 0 && request.destroy());
      });
      // Only the code is kept, since a message might quote the request.
      request.on('error', ({ code = 'an unknown error' }: NodeJS.ErrnoException) => {
        reason ??= signal.aborted ? 'it was stopped' : `the request failed with ${code}`;
      });
      request.on('close', () => {
        clearTimeout(timer);
        resolve(response ? failureOf(response) : { reason: reason ?? 'the connection was closed' });
      });
      request.end(body);
    });
  }

  close(): void {
    this.agent.destroy();
  }
}
