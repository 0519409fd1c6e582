import { createRequire } from 'node:module';
import { jest } from '@jest/globals';

// Fastify's middleware requires an ES module, which Jest can do only from Node 24. It is handed the real one, imported.
const required = createRequire(createRequire(import.meta.url).resolve('@fastify/middie')).resolve(
  'path-to-regexp',
);
const imported = await import(required);
jest.doMock(required, () => imported);

export const { FastifyAdapter } = await import('@nestjs/platform-fastify');
