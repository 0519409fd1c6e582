// example.ts is the README's example.
import { NestFactory } from '@nestjs/core';
import { Ringside } from 'nestjs-ringside';
import { AppModule, Orders } from './example.js';

async function main(): Promise<void> {
  const app = await NestFactory.create(AppModule, { logger: ['error', 'warn'] });
  await app.listen(0, '127.0.0.1');
  await app.get(Orders).place(1, '19.99');
  await app.get(Orders).place(2, '5.01');
  await app.get(Ringside).settled();
  console.log(`Thread: ${app.get(Ringside).status().views[0].thread}`);
  await app.close();
}

void main();
