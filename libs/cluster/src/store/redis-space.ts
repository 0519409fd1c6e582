import { randomUUID } from 'node:crypto';
import type { RingsideError } from '../../../data/src/index.js';
import type { Argument, Send } from './link.js';
import { REPORT } from './lua/report.js';
import { SPACE_KEYS, type Script } from './lua/script.js';
import type { Listener, News } from './news.js';
import { runScript } from './run-script.js';
import { Sightings } from './sightings.js';
import type { Report, SpaceState, Verdict } from './store.js';

/** What the spaces of one store share. */
export interface Access {
  readonly send: Send;
  readonly news: News;
  readonly explain: (error: unknown) => RingsideError;
  readonly durable: boolean;
  readonly database: number;
  /** The size up to which an entry goes out with its news. */
  readonly carried: number;
}

export function textOf(reply: unknown): string | undefined {
  return (reply as Buffer | null | undefined)?.toString();
}

/** Channels are shared by all the databases of a server. */
export function channelOf(tag: string, database: number): string {
  return `{${tag}}:news:${database}`;
}

/** The keys under one hash tag, and the scripts that run on them. */
export class RedisSpace {
  readonly sightings = new Sightings();
  private readonly channel: string;

  constructor(
    private readonly access: Access,
    private readonly tag: string,
    private readonly isStream: boolean,
  ) {
    this.channel = channelOf(tag, access.database);
  }

  key(name: string): string {
    return `{${this.tag}}:${name}`;
  }

  watch(listener: Listener): () => void {
    return this.access.news.watch(this.channel, listener);
  }

  /** `names` are those of its keys besides `SPACE_KEYS`. */
  run(script: Script, names: readonly string[], request: object, rest?: Argument[]): Promise<unknown> {
    const keys = [...SPACE_KEYS, ...names].map((name) => this.key(name));
    return runScript(this.access.send, script, keys, request, rest);
  }

  /** Runs a script that checks for lost writes. It gives the head, and then the script's own answer. */
  async change(
    script: Script,
    names: readonly string[],
    request: object,
    rest?: Argument[],
  ): Promise<[head: number, ...answer: unknown[]]> {
    const { channel, isStream, access } = this;
    const seen = this.sightings.all();
    // `randomBytes` takes microseconds for each call, and this draws on a pool.
    const fresh = randomUUID().replaceAll('-', '').slice(-16);
    const whole = {
      ...request,
      channel,
      isStream,
      durable: access.durable,
      carried: access.carried,
      seen,
      fresh,
    };
    const [span, ...reply] = (await this.run(script, names, whole, rest)) as [number, number, ...unknown[]];
    this.sightings.confirm(seen, span, reply[0]);
    return reply;
  }

  /** `rest` is what only a stream has. */
  async report(report: Report): Promise<{ state: SpaceState; head: number; rest: unknown[] }> {
    const { replica, ttl, load, pins, unpins, listings } = report;
    // A caller's leases may be objects with much else in them.
    const claims = report.claims.map(({ name, token, held }) => ({ name, token, held }));
    const releases = report.releases.map(({ name, token }) => ({ name, token }));
    const [head, generation, time, verdicts, ...rest] = await this.change(
      REPORT,
      ['values', 'pins', 'listings'],
      {
        ...{ replica, ttl, load, claims, releases, unpins, listings },
        pins: pins.map((pin) => ({ name: pin.name, id: pin.id, ttl: pin.ttl })),
      },
    );
    const state = {
      generation: String(generation),
      time: time as number,
      verdicts: (verdicts as unknown[][]).map(([verdict, value]) => ({
        state: String(verdict) as Verdict['state'],
        value: textOf(value),
      })),
    };
    return { state, head, rest };
  }
}
