// What fixtures share. It is type-checked with them, so that an example's context is never `any`.
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer, type IncomingHttpHeaders } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { Module, type INestApplication, type ModuleMetadata, type Type } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Ringside, SubscriptionService } from 'nestjs-ringside';

export { expect } from '@jest/globals';

const cleanups: (() => unknown)[] = [];

/** Runs when the page's test ends, however it ends. The last to be given runs first. */
export function defer(cleanup: () => unknown): void {
  cleanups.push(cleanup);
}

export async function cleanUp(): Promise<void> {
  for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
}

/** Tries a check until it no longer throws. */
export async function eventually<T>(check: () => T): Promise<Awaited<T>> {
  for (const deadline = Date.now() + 20_000; ; await sleep(5)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

/** Makes an app from a module or its metadata, and keeps its warnings and errors. */
export async function create(module: Type | ModuleMetadata) {
  @Module(typeof module === 'function' ? { imports: [module] } : module)
  class Root {}

  const logs: string[] = [];
  const keep = (message: unknown) => void logs.push(String(message));
  const logger = { log() {}, warn: keep, error: keep };
  const app = await NestFactory.create(Root, { logger, abortOnError: false, forceCloseConnections: true });
  defer(() => app.close());
  return { app, logs, ringside: app.get(Ringside), subs: app.get(SubscriptionService) };
}

export async function boot(module: Type | ModuleMetadata) {
  const made = await create(module);
  await made.app.init();
  return made;
}

/** Starts an app on a free port of loopback, and gives its `host:port`. */
export async function listen(app: INestApplication): Promise<string> {
  await app.listen(0, '127.0.0.1');
  return `127.0.0.1:${(app.getHttpServer().address() as AddressInfo).port}`;
}

/** An HTTP server on loopback that answers 200, and keeps its requests. */
export async function receiver() {
  const requests: { headers: IncomingHttpHeaders; body: Buffer }[] = [];
  const server = createServer(async (request, response) => {
    requests.push({ headers: request.headers, body: Buffer.concat(await request.toArray()) });
    response.end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  defer(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, requests };
}

/** A temporary folder with these files. */
export function folderOf(files: Record<string, string>): string {
  const folder = mkdtempSync(join(tmpdir(), 'ringside-docs-'));
  defer(() => rmSync(folder, { recursive: true }));
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  }
  return folder;
}

/** Runs a shell block, and gives what it prints. It rejects if a command fails. */
export async function shell(script: string, cwd?: string): Promise<string> {
  const env = { ...process.env, no_proxy: '*' };
  return (await promisify(execFile)('bash', ['-ec', script], { cwd, env, timeout: 30_000 })).stdout;
}
