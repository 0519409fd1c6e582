import { createRequire } from 'node:module';
import { startApp } from './plain-app.js';

// The other tests take the ESM build.
const { postgresSource } = createRequire(import.meta.url)('nestjs-ringside/postgres');

await startApp({ connectors: [postgresSource('items', { connection: process.argv[2] })] });
