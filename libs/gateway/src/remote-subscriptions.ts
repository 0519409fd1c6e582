import type { IncomingMessage } from 'node:http';
import { Inject, Injectable } from '@nestjs/common';
import type { Engine } from '../../core/src/index.js';
import {
  anything,
  parseOptions,
  period,
  preview,
  RingsideError,
  topicName,
  type Duration,
  type RowOf,
  type TopicRef,
} from '../../data/src/index.js';
import { ENGINE } from '../../nest/src/tokens.js';
import { EventIterator } from './event-iterator.js';
import type { RemoteEvent } from './frames/event-encoding.js';
import type { Access, Grant } from './grant.js';
import { Hub } from './hub.js';
import { DEFAULT_CONNECTION, PATIENCE } from './settings.js';
import { parseWish } from './wish.js';

/** The first four may come straight from a client, and `null` counts as left out. */
export interface RemoteOptions {
  /** The object form of a filter, on granted columns. */
  readonly where?: object | null;
  readonly position?: string | null;
  /** The most rows in a snapshot of an append-only topic. */
  readonly history?: number | null;
  /** Asks for `order` events if the topic is sorted by columns that are not granted. */
  readonly ordered?: boolean | null;
  /** Kept only to be shown to `revoke`. */
  readonly credentials?: unknown;
  readonly request?: unknown;
  /** A reader that takes nothing for so long, while events wait, is ended with `UNAVAILABLE`. Default 45 s. */
  readonly stallTimeout?: Duration;
}

const RULES = {
  where: anything,
  position: anything,
  history: anything,
  ordered: anything,
  credentials: anything,
  request: anything,
  stallTimeout: period,
};

/** As long as a socket has. */
const STALL_TIMEOUT = PATIENCE * DEFAULT_CONNECTION.heartbeat;

/** Granted subscriptions for a GraphQL resolver, and revocation for every kind of client. List it in `providers`. */
@Injectable()
export class RemoteSubscriptions {
  readonly #hub: Hub;

  /** @internal */
  constructor(@Inject(ENGINE) engine: Engine) {
    this.#hub = Hub.of(engine);
  }

  /**
   * A snapshot or a resume, then changes, for a `@Subscription` resolver to return. It never slows a writer. What it
   * throws, at once or from `next()`, has a wire error's `code` and is safe to show to the client.
   */
  subscribe<T extends TopicRef>(
    topic: T,
    grant: Grant | false,
    options?: RemoteOptions,
  ): AsyncIterableIterator<RemoteEvent<RowOf<T>>> {
    const owner = 'RemoteSubscriptions.subscribe()';
    const {
      credentials,
      request,
      stallTimeout = STALL_TIMEOUT,
      ...fields
    } = parseOptions(owner, options, RULES);
    const access: Access<unknown, unknown> = { topic: topicName(topic, owner), credentials, request };
    const events = new EventIterator(this.#hub, owner, access, stallTimeout);
    try {
      events.start(grant, parseWish(fields, 'events'));
    } catch (thrown) {
      events.stop();
      throw events.refusalFor(thrown);
    }
    const iterator: AsyncIterableIterator<RemoteEvent, undefined> = {
      next: () => events.next(),
      return: () => (events.leave(), events.next()),
      throw: (error: Error) => (events.leave(), Promise.reject(error)),
      [Symbol.asyncIterator]: () => iterator,
    };
    return iterator as AsyncIterableIterator<RemoteEvent<RowOf<T>>>;
  }

  /** Ends the subscriptions that `matches` picks, of every gateway, SSE route and resolver, and gives their number. */
  revoke<Credentials = unknown, Request = IncomingMessage>(
    matches: (access: Access<Credentials, Request | undefined>) => boolean,
  ): number {
    if (typeof matches !== 'function')
      throw new RingsideError('INVALID_OPTION', `revoke() takes a function, not ${preview(matches)}.`);
    return this.#hub.revoke(matches);
  }
}
