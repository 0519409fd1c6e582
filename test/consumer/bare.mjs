// Runs where no optional peer is installed.
import { readFileSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { setTimeout as sleep } from 'node:timers/promises';
import { NestFactory } from '@nestjs/core';

const require = createRequire(import.meta.url);
const paths = Object.keys(require('nestjs-ringside/package.json').exports);
writeFileSync('rows.csv', 'n\n1\n');
writeFileSync('rows.json', '[{"n":1}]');

async function survey(load) {
  const loaded = [];
  for (const path of paths.filter((each) => !/\.(proto|json)$/.test(each))) {
    await load(`nestjs-ringside${path.slice(1)}`);
    loaded.push(path);
  }
  const { defineSource, Ringside, RingsideModule } = await load('nestjs-ringside');
  const { fileSource, remoteBootstrap } = await load('nestjs-ringside/connectors');
  const { grpcReaction, grpcSource } = await load('nestjs-ringside/grpc');
  const { postgresSource } = await load('nestjs-ringside/postgres');
  const { redisSource, redisStreams } = await load('nestjs-ringside/redis');
  const source = defineSource('s', { columns: { n: 'int' }, key: ['n'] });

  /** The error may come at the start, or later in a component's status. */
  async function failureOf(options) {
    const imports = [RingsideModule.forRoot({ sources: [source], ...options() })];
    const settings = { logger: false, abortOnError: false };
    const app = await NestFactory.createApplicationContext({ module: class {}, imports }, settings);
    try {
      for (let tries = 0; tries < 2000; tries++, await sleep(10)) {
        const { sources, reactions } = app.get(Ringside).status();
        const failed = [...sources, ...reactions].find(({ error }) => error);
        if (failed) return failed.error;
      }
      return new Error('Nothing failed.');
    } finally {
      await app.close();
    }
  }

  const features = {
    postgres: () => ({ connectors: [postgresSource(source, { connection: 'postgres://127.0.0.1:1/db' })] }),
    cluster: () => ({ cluster: redisStreams({ url: 'redis://127.0.0.1:1' }) }),
    redis: () => ({ connectors: [redisSource(source, { url: 'redis://127.0.0.1:1', key: 's' })] }),
    grpc: () => ({ connectors: [grpcSource(source, { port: 0 })] }),
    receiver: () => ({ reactions: [grpcReaction(source, { target: '127.0.0.1:1' })] }),
    csv: () => ({ connectors: [fileSource(source, { path: 'rows.csv' })] }),
    json: () => ({ connectors: [fileSource(source, { path: 'rows.json' })] }),
    remote: () => ({ bootstrap: [remoteBootstrap(source, { url: 'ws://127.0.0.1:1/live' })] }),
  };
  const installs = {};
  for (const [name, options] of Object.entries(features)) {
    const { code, message } = await failureOf(options).catch((error) => error);
    installs[name] =
      code === 'MISSING_PACKAGE' ? /`npm install (.*)`/.exec(message)[1] : `${code}: ${message}`;
  }
  return { loaded, proto: readFileSync(require.resolve('nestjs-ringside/ringside.proto'), 'utf8'), installs };
}

console.log(JSON.stringify({ import: await survey((name) => import(name)), require: await survey(require) }));
