import { get, type ClientRequest, type IncomingMessage } from 'node:http';
import { Checksum } from '../checks/checksum.js';
import { digestFor, replicaOf, type Replica } from '../checks/replica.js';
import type { Expectations } from '../model.js';
import { STREAMS, type Row } from '../topics.js';
import { describe, type Interest, type Remote, type Setting } from './remote.js';

type Message =
  | {
      type: 'changes';
      changes: { type: 'snapshot' | 'insert' | 'update' | 'delete'; key: string; row: Row }[];
    }
  | { type: 'lagged'; missed: number }
  | { type: 'error'; message: string }
  | { type: 'reset' | 'subscribed' | 'ready' };

/** Does what an EventSource does, which can neither be paused nor be told to reconnect at once. */
export class SseRemote implements Remote {
  private readonly name: string;
  /** A stream's. A keyed topic has `rows`. */
  private readonly replica: Replica | undefined;
  private readonly rows = new Map<string, Row>();
  private request!: ClientRequest;
  private response: IncomingMessage | undefined;
  private lastEventId: string | undefined;
  private retry: NodeJS.Timeout | undefined;
  private closed = false;

  constructor(
    private readonly interest: Interest,
    private readonly setting: Setting,
  ) {
    this.name = describe('SSE', interest);
    if (STREAMS.includes(interest.topic))
      this.replica = replicaOf({ ...interest, lossy: true }, setting.workload);
    this.connect();
  }

  pause(): void {
    this.response?.pause();
  }

  resume(): void {
    this.response?.resume();
  }

  differences(expectations: Expectations): (string | undefined)[] {
    const expected = expectations[this.interest.topic];
    const difference = this.replica
      ? this.replica.differenceFrom(expected)
      : Checksum.of(this.rows.values()).differenceFrom(digestFor(expected, this.interest.lane));
    return [difference && `${this.name} ${difference}`];
  }

  close(): void {
    this.closed = true;
    clearTimeout(this.retry);
    this.request.destroy();
  }

  private connect(): void {
    const { topic, lane } = this.interest;
    const query = lane === undefined ? '' : `?where=${encodeURIComponent(JSON.stringify({ lane }))}`;
    const headers = this.lastEventId === undefined ? {} : { 'last-event-id': this.lastEventId };
    const url = `http://127.0.0.1:${this.setting.port}/events/${topic}${query}`;
    this.request = get(url, { headers, agent: false }, (response) => this.read(response));
    // A cut connection is an error, and then a close.
    this.request.on('error', () => undefined);
    this.request.once('close', () => {
      this.response?.removeAllListeners('data');
      if (!this.closed) this.retry = setTimeout(() => this.connect(), 20);
    });
  }

  private read(response: IncomingMessage): void {
    const { ledger } = this.setting;
    if (response.statusCode !== 200) ledger.note(this.name, `was answered with ${response.statusCode}`);
    if (this.response) ledger.count('clients reconnected');
    this.response = response;
    let rest = '';
    response.setEncoding('utf8').on('data', (text: string) => {
      const events = (rest + text).split('\n\n');
      rest = events.pop()!;
      for (const line of events.flatMap((event) => event.split('\n'))) {
        if (line.startsWith('id:')) this.lastEventId = line.slice(3).trim();
        if (line.startsWith('data:')) this.take(JSON.parse(line.slice(5)) as Message);
      }
    });
  }

  private take(message: Message): void {
    const { name, replica, rows } = this;
    const { ledger } = this.setting;
    if (message.type === 'error') ledger.note(name, `failed with ${message.message}`);
    else if (message.type === 'reset') {
      rows.clear();
      replica?.take({ type: 'reset' });
    } else if (message.type === 'lagged') {
      ledger.count('clients told of a gap');
      ledger.note(name, replica ? replica.take(message) : 'missed changes of a keyed topic');
    } else if (message.type === 'changes') {
      ledger.count('changes delivered over SSE', message.changes.length);
      for (const change of message.changes) {
        if (replica) ledger.note(name, replica.take(change));
        else if (change.type === 'delete') rows.delete(change.key);
        else rows.set(change.key, change.row);
      }
    }
  }
}
