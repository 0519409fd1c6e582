import { isIP } from 'node:net';
import type * as IORedis from 'ioredis';
import { loadPeer } from '../../../core/src/peer.js';
import { FOR_CLUSTER, parseEndpoint, type Endpoint, type RedisConnection } from './connection-options.js';

export type Client = IORedis.Redis | IORedis.Cluster;

export function loadIORedis(owner: string): typeof IORedis {
  return loadPeer<typeof IORedis>(owner, 'ioredis');
}

export function isCluster(client: Client): client is IORedis.Cluster {
  return client.isCluster;
}

function endpointsOf({ url, sentinel, nodes }: RedisConnection): Endpoint[] {
  const texts = sentinel?.nodes ?? nodes ?? (url === undefined ? [] : [url]);
  return texts.flatMap((text) => parseEndpoint(text, sentinel ? 26379 : 6379) ?? []);
}

/** Where Redis is, with no password. */
export function addressOf(connection: RedisConnection): string {
  const hosts = endpointsOf(connection)
    .map(({ host, port }) => `${isIP(host) === 6 ? `[${host}]` : host}:${port}`)
    .join(', ');
  return connection.sentinel ? `${hosts} (the Sentinels of "${connection.sentinel.name}")` : hosts;
}

export function databaseOf(connection: RedisConnection): number {
  return (connection.redis?.db as number | undefined) ?? endpointsOf(connection)[0].db ?? 0;
}

export function passwordsOf(connection: RedisConnection): string[] {
  const { sentinel, redis } = connection;
  return [...endpointsOf(connection), sentinel, redis, { password: redis?.sentinelPassword }]
    .map((each) => each?.password)
    .filter((each): each is string => typeof each === 'string' && each !== '');
}

/** ioredis 5 leaves its connections to the Sentinels open when the master's ends, and prints their errors. */
function tendDetector(client: IORedis.Redis): void {
  const { connector } = client as unknown as {
    connector?: { failoverDetector?: { sentinels?: { client: IORedis.Redis }[] } | null };
  };
  client.on('connect', () => {
    for (const each of connector?.failoverDetector?.sentinels ?? []) each.client.on('error', () => undefined);
  });
  client.once('end', () => client.disconnect());
}

/**
 * Makes a client from checked options. It does nothing until its `connect()`, ends with its first connection, never
 * sends a command twice, and has a listener for 'error'. Its errors may hold a password: pass them through `explain`.
 * `timeout` is for reaching one server, in milliseconds. Commands get none here.
 */
export function createClient(owner: string, connection: RedisConnection, timeout: number): Client {
  const { Redis, Cluster } = loadIORedis(owner);
  const endpoints = endpointsOf(connection);
  const seeds = endpoints.map(({ host, port }) => ({ host, port }));
  const { username, password } = endpoints.find((each) => each.password ?? each.username) ?? {};
  const never = (): null => null;
  const given = connection.redis ?? {};
  const secure = given.tls !== undefined || endpoints.some((each) => each.secure);
  // Node sends no server name unless it is told one, and hosted services route by it.
  const servername = connection.url && !isIP(seeds[0].host) ? { servername: seeds[0].host } : {};
  const options = {
    username,
    password,
    family: 0,
    connectTimeout: timeout,
    ...given,
    db: databaseOf(connection),
    tls: secure ? { ...servername, ...(given.tls as object | undefined) } : undefined,
    lazyConnect: true,
    disconnectTimeout: 0,
    autoResendUnfulfilledCommands: false,
    maxRetriesPerRequest: 0,
    enableReadyCheck: false,
    // These two make ioredis 6 behave as 5 does.
    protocol: 2,
    maintNotifications: 'disabled',
  } satisfies IORedis.RedisOptions;

  let client: Client;
  if (connection.nodes) {
    client = new Cluster(seeds, {
      // A certificate names the host, so ioredis must not swap it for its address.
      ...(secure && { dnsLookup: (host, done) => done(null, host) }),
      ...Object.fromEntries(Object.entries(given).filter(([name]) => Object.hasOwn(FOR_CLUSTER, name))),
      redisOptions: options,
      lazyConnect: true,
      enableReadyCheck: false,
      // Nodes are connected on first use, and without a queue the commands after the first would fail meanwhile.
      enableOfflineQueue: true,
      clusterRetryStrategy: never,
      // At 0, a command whose connection was lost is not sent again.
      retryDelayOnFailover: 0,
      retryDelayOnClusterDown: 0,
    });
  } else {
    const place: IORedis.RedisOptions = connection.sentinel
      ? {
          name: connection.sentinel.name,
          sentinels: seeds,
          sentinelPassword: connection.sentinel.password,
          sentinelCommandTimeout: timeout,
          sentinelRetryStrategy: never,
          sentinelReconnectStrategy: () => 5000,
          enableTLSForSentinelMode: secure,
          // A master that has been replaced takes writes for some seconds more, and then loses them.
          failoverDetector: true,
        }
      : seeds[0];
    client = new Redis({
      ...place,
      ...options,
      enableOfflineQueue: false,
      retryStrategy: never,
    });
    if (connection.sentinel) tendDetector(client);
  }
  client.on('error', () => undefined);
  return client;
}
