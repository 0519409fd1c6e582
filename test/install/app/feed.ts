// An entry file with a `workerSource`.
import { join } from 'node:path';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { defineSource, RingsideModule, SubscriptionService, workerSource } from 'nestjs-ringside';

const feed = defineSource('feed', { columns: { thread: 'text' } });
const connectors = [workerSource(feed, { module: join(import.meta.dirname, 'feed.worker.js') })];

@Module({ imports: [RingsideModule.forRoot({ sources: [feed], connectors })] })
class FeedModule {}

async function main(): Promise<void> {
  const app = await NestFactory.createApplicationContext(FeedModule, { logger: ['error', 'warn'] });
  const channel = app.get(SubscriptionService).subscribe(feed, { from: 'earliest' });
  console.log(`From: ${String((await channel.recv({ timeout: '60s' }))?.row.thread)}`);
  await app.close();
}

void main();
