import { defineSource, workerSource } from 'nestjs-ringside';
import { startApp } from './plain-app.js';

const numbers = defineSource('numbers', { columns: { n: 'int' } });
const module = new URL('../workers/scripts.js', import.meta.url);
const app = await startApp({
  sources: [numbers],
  connectors: [workerSource(numbers, { module, data: { run: 'quiet' } })],
});
process.once('SIGTERM', () => app.close().then(() => console.log('closed')));
console.log('started');
