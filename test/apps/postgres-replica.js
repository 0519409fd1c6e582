import { postgresSource } from 'nestjs-ringside/postgres';
import { redisStreams } from 'nestjs-ringside/redis';
import { startApp } from './plain-app.js';

const { connection, cluster, source } = JSON.parse(process.argv[2]);
await startApp({
  cluster: redisStreams(cluster),
  workers: 0,
  sources: [source],
  connectors: [postgresSource(source, { connection, restart: { backoff: 50 } })],
});
