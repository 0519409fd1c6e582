import { NestFactory } from '@nestjs/core';
import { RingsideModule } from 'nestjs-ringside';

export function startApp(options) {
  const root = { module: class App {}, imports: [RingsideModule.forRoot(options)] };
  return NestFactory.createApplicationContext(root, { logger: ['error', 'warn'] });
}
