import { connect, type Client, type StreamMessage } from 'nestjs-ringside/client';
import { WebSocket } from 'ws';
import { Checksum } from '../checks/checksum.js';
import { digestFor, replicaOf } from '../checks/replica.js';
import type { Expectations, Expected } from '../model.js';
import { STREAMS } from '../topics.js';
import { describe, type Interest, type Remote, type Setting } from './remote.js';

type Comparison = (expected: Expected) => string | undefined;

const whereOf = ({ lane }: Interest) => (lane === undefined ? undefined : { lane });

/** Ringside's own client: `live` for a keyed topic, and `stream` for the others. */
export class SocketRemote implements Remote {
  private readonly client: Client;
  private readonly comparisons: readonly Comparison[];
  private socket: WebSocket | undefined;

  constructor(
    private readonly interests: readonly Interest[],
    private readonly setting: Setting,
  ) {
    const opened = (socket: WebSocket): void => {
      if (this.socket) setting.ledger.count('clients reconnected');
      this.socket = socket;
    };
    this.client = connect(`ws://127.0.0.1:${setting.port}/live`, {
      backoff: { min: 10, max: 100 },
      WebSocket: class extends WebSocket {
        constructor(url: string) {
          super(url);
          this.once('open', () => opened(this));
        }
      },
    });
    this.comparisons = interests.map((each) =>
      STREAMS.includes(each.topic) ? this.stream(each) : this.live(each),
    );
  }

  pause(): void {
    this.socket?.pause();
  }

  resume(): void {
    this.socket?.resume();
  }

  differences(expected: Expectations): (string | undefined)[] {
    return this.interests.map((interest, n) => {
      const difference = this.comparisons[n](expected[interest.topic]);
      return difference && `${describe('WebSocket', interest)} ${difference}`;
    });
  }

  close(): void {
    this.resume();
    this.client.close();
  }

  private live(interest: Interest): Comparison {
    const live = this.client.live(interest.topic, { where: whereOf(interest) });
    return (expected) =>
      live.state === 'live'
        ? Checksum.of(live.rows).differenceFrom(digestFor(expected, interest.lane))
        : `is in state ${live.state} (${String(live.error ?? this.client.error)})`;
  }

  private stream(interest: Interest): Comparison {
    const { workload, ledger } = this.setting;
    const name = describe('WebSocket', interest);
    const replica = replicaOf({ ...interest, lossy: true }, workload);
    const listener = (message: StreamMessage): void => {
      if (message.type === 'lagged') ledger.count('clients told of a gap');
      if (message.type === 'changes')
        ledger.count('changes delivered over WebSocket', message.changes.length);
      for (const each of message.type === 'changes' ? message.changes : [message])
        ledger.note(name, replica.take(each));
    };
    const onError = (error: Error): void => ledger.note(name, `failed with ${String(error)}`);
    this.client.stream(interest.topic, listener, { where: whereOf(interest), onError });
    return (expected) => replica.differenceFrom(expected);
  }
}
