import { Module, type INestApplicationContext, type ModuleMetadata, type Type } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { RingsideModule, type RingsideOptions, type Source } from 'nestjs-ringside';
import { trade, type trades } from './trades.js';

export function moduleOf(metadata: ModuleMetadata): Type {
  @Module(metadata)
  class BenchModule {}
  return BenchModule;
}

export async function withApp<T>(
  metadata: ModuleMetadata,
  use: (app: INestApplicationContext) => Promise<T>,
): Promise<T> {
  const app = await NestFactory.createApplicationContext(moduleOf(metadata), { logger: ['error'] });
  try {
    return await use(app);
  } finally {
    await app.close();
  }
}

export function withRingside<T>(
  options: RingsideOptions,
  use: (app: INestApplicationContext) => Promise<T>,
): Promise<T> {
  return withApp({ imports: [RingsideModule.forRoot(options)] }, use);
}

export function workerFile(name: string): URL {
  return new URL(`./workers/${name}.js`, import.meta.url);
}

export async function pushTrades(source: Source<typeof trades>, count: number): Promise<void> {
  for (let n = 0; n < count; n++) if (!source.tryPush(trade(n))) await source.push(trade(n));
}
