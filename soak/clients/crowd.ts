import type { Expectations } from '../model.js';
import { LASTING_VIEWS } from '../queries.js';
import { Random } from '../random.js';
import { STREAMS, TABLES } from '../topics.js';
import { untilNone } from '../waiting.js';
import { range } from '../workload.js';
import type { Interest, Remote, Setting } from './remote.js';
import { SocketRemote } from './socket-remote.js';
import { SseRemote } from './sse-remote.js';

/** Of each transport, at scale 1. */
const CLIENTS = 8;
const VIEWS = [...LASTING_VIEWS.keys()];
const TOPICS = [...STREAMS, ...TABLES, ...VIEWS];

/** All the clients. One that leaves is replaced by its like. */
export class Crowd {
  private readonly random: Random;
  private readonly makers: readonly (() => Remote)[];
  private readonly remotes: Remote[];

  constructor(private readonly setting: Setting) {
    const { plan, lanes } = setting.workload;
    const random = (this.random = new Random(plan.seed, 2));
    this.makers = range(CLIENTS * plan.scale).flatMap((n) => {
      // Beyond the first few, most take one lane, or the rows that they hold would grow with the square of the scale.
      const interest = (topic: string, whole: boolean): Interest =>
        whole && (n < CLIENTS || random.below(8) === 0) ? { topic } : { topic, lane: random.below(lanes) };
      const overSocket = [STREAMS, TABLES, VIEWS].map((topics) =>
        interest(topics[n % topics.length], topics === STREAMS ? n % 4 !== 3 : random.below(2) === 0),
      );
      const overSse = interest(TOPICS[n % TOPICS.length], random.below(2) === 0);
      return [() => new SocketRemote(overSocket, setting), () => new SseRemote(overSse, setting)];
    });
    this.remotes = this.makers.map((make) => make());
  }

  /** Replaces about one in eight, and has as many stop reading. */
  disturb(): void {
    const { remotes, random } = this;
    const { ledger } = this.setting;
    for (let left = remotes.length / 8; left > 0; left--) {
      const index = random.below(remotes.length);
      remotes[index].close();
      remotes[index] = this.makers[index]();
      ledger.count('clients replaced');
      random.pick(remotes).pause();
      ledger.count('clients stalled');
    }
  }

  recover(): void {
    for (const remote of this.remotes) remote.resume();
  }

  async compare(expected: Expectations): Promise<void> {
    const differences = () => this.remotes.flatMap((remote) => remote.differences(expected));
    await untilNone(differences);
    this.setting.ledger.count('replicas compared', differences().length);
  }

  close(): void {
    for (const remote of this.remotes) remote.close();
  }
}
