import { wireWhere } from '../../../client/src/where.js';
import type { BootstrapProvider } from '../../../core/src/public.js';
import {
  accepting,
  anything,
  label,
  listOf,
  objectOr,
  oneOf,
  parseOptions,
  period,
  RingsideError,
  suggest,
  tagOf,
  toError,
  topicName,
  type Duration,
  type Rule,
  type SourceRef,
} from '../../../data/src/index.js';
import {
  badOption,
  callOf,
  FEEDER_RULES,
  type FeederOptions,
} from '../../../core/src/connectors/feeder-options.js';
import { describeSource, loadSnapshot, type Remote } from './snapshot.js';

export interface RemoteBootstrapOptions extends FeederOptions {
  /** The gateway's `ws:`, `wss:`, `http:` or `https:` URL, with its path. */
  readonly url: string | URL;
  /** The adapter that the other app uses. Default `'ws'`. */
  readonly transport?: 'ws' | 'socket.io';
  /** A socket.io gateway's namespace. Default `'/'`. */
  readonly namespace?: string;
  /** The topic there or, for several sources, the topic by source. Default: the source's name. */
  readonly topic?: string | Readonly<Record<string, string>>;
  /** What the gateway's `authorize` gets: a JSON value, or a function that gives one or a promise. */
  readonly credentials?: unknown;
  /** For the request that opens the connection. */
  readonly headers?: Readonly<Record<string, string>>;
  /** The object form of a filter, for every source. */
  readonly where?: object;
  /** The key of a source that is described from the remote topic. */
  readonly key?: readonly string[];
  /** The longest wait for the next part of a snapshot. Default 30 s. */
  readonly timeout?: Duration;
}

// These two refuse without showing the value, which may hold a secret.
const url: Rule<string> = (value, refuse) => {
  const address = URL.canParse(String(value)) ? new URL(String(value)) : undefined;
  if (!address || !/^(ws|http)s?:$/.test(address.protocol))
    return refuse('must be a ws:, wss:, http: or https: URL.');
  address.hash = '';
  return address.href.replace(/^http/, 'ws');
};
const texts: Rule<Record<string, string>> = (value, refuse) =>
  tagOf(value) === 'Object' && Object.values(value as object).every((each) => typeof each === 'string')
    ? (value as Record<string, string>)
    : refuse('must be an object whose values are text.');

const where: Rule<object | undefined> = (value, refuse) => {
  try {
    return wireWhere(value);
  } catch (error) {
    return refuse(`is not valid: ${toError(error).message}`);
  }
};

const RULES = {
  ...FEEDER_RULES,
  url,
  transport: oneOf('ws', 'socket.io'),
  namespace: accepting<string>(
    'a path, such as "/live"',
    (value) => typeof value === 'string' && /^\/[^,[]*$/.test(value),
  ),
  topic: objectOr('{ source: topic }', texts, label),
  credentials: anything,
  headers: texts,
  where,
  key: listOf(label),
  timeout: period,
};

/** Starts sources with the current rows of another Ringside's topics, through its gateway. */
export function remoteBootstrap(
  sources: SourceRef | readonly SourceRef[],
  options: RemoteBootstrapOptions,
): BootstrapProvider {
  const owner = callOf('remoteBootstrap', sources);
  if (typeof options === 'string')
    throw new RingsideError('INVALID_OPTION', `${owner}: the options must be an object, as in { url }.`);
  const given = parseOptions(owner, options, RULES);
  const { name, restart, url, topic = {}, transport = 'ws', namespace = '/', timeout = 30_000 } = given;
  const { credentials, headers, where, key } = given;
  const list = [sources].flat();
  const names = list.map((source) => topicName(source, owner));
  if (url === undefined) throw badOption(owner, 'url', 'is missing.');
  if (given.namespace && transport === 'ws')
    throw badOption(owner, 'namespace', "needs transport: 'socket.io'.");
  if (key && (list.length > 1 || typeof list[0] !== 'string'))
    throw badOption(owner, 'key', 'is for one source that is given by name.');
  if (typeof topic === 'string' && list.length > 1)
    throw badOption(owner, 'topic', 'must be { source: topic } for several sources.');
  const topics = new Map(typeof topic === 'string' ? [[names[0], topic]] : Object.entries(topic));
  for (const source of topics.keys())
    if (!names.includes(source))
      throw badOption(
        owner,
        'topic',
        `names "${source}", which is not one of its sources. ${suggest(source, names)}`,
      );
  const topicOf = (source: string): string => topics.get(source) ?? source;
  const remote: Remote = {
    owner,
    url,
    transport,
    namespace,
    headers,
    timeout,
    topicOf,
    credentials,
    where,
    key,
  };
  return {
    name,
    restart,
    sources: list,
    async describe({ definitionOf }) {
      const unknown = list.filter(
        (source) => typeof source === 'string' && !definitionOf(source),
      ) as string[];
      if (key && unknown.length === 0)
        throw badOption(owner, 'key', 'is for a source that has no definition.');
      return Promise.all(unknown.map((source) => describeSource(remote, source)));
    },
    async run(context) {
      for (const definition of context.definitions) await loadSnapshot(remote, definition, context);
    },
  };
}
