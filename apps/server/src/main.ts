#!/usr/bin/env node
// It imports the rest only once it knows that their optional packages are there.
import { createRequire } from 'node:module';
import { requirePeers } from './peers.js';

const USAGE = `Usage: ringside serve <config.yaml>   Run what the file describes
       ringside check <config.yaml>   Validate it, with no port opened and no connector started
       ringside --version`;

const args = process.argv.slice(2);
const [command, file] = args;

if (args.includes('--help') || args.includes('-h')) console.log(USAGE);
else if (command === '--version')
  console.log(
    (createRequire(import.meta.url)('nestjs-ringside/package.json') as { version: string }).version,
  );
else if ((command !== 'serve' && command !== 'check') || args.length !== 2) {
  console.error(USAGE);
  process.exitCode = 2;
} else {
  try {
    requirePeers(command === 'serve' ? ['yaml', '@nestjs/platform-express'] : ['yaml']);
    await (await import('./commands.js'))[command](file);
  } catch (error) {
    const { code, message, stack } = error as Error & { code?: string };
    console.error(code ? `${code}: ${message}` : stack);
    process.exit(1);
  }
}
