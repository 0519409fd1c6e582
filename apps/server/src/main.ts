#!/usr/bin/env node
// It imports the rest only once it knows that their optional packages are there.
import { createRequire } from 'node:module';
import { requirePeers } from './peers.js';

const USAGE = `Usage: ringside serve <config.yaml>   Run what the file describes
       ringside check <config.yaml>   Validate it, with no port opened and no connector started
       ringside drop-slot <slot> [url]
                                      Remove a cluster's replication slot from Postgres. Default url: DATABASE_URL
       ringside --version`;

const args = process.argv.slice(2);
const [command, operand] = args;
const isKnown =
  command === 'drop-slot'
    ? args.length === 2 || args.length === 3
    : (command === 'serve' || command === 'check') && args.length === 2;

async function run(): Promise<void> {
  if (command === 'drop-slot') {
    requirePeers(['pg'], 'drop-slot');
    return (await import('./drop-slot.js')).dropSlot(operand, args.at(2));
  }
  requirePeers(command === 'serve' ? ['yaml', '@nestjs/platform-express'] : ['yaml']);
  await (await import('./commands.js'))[command as 'serve' | 'check'](operand);
}

if (args.includes('--help') || args.includes('-h')) console.log(USAGE);
else if (command === '--version')
  console.log(
    (createRequire(import.meta.url)('nestjs-ringside/package.json') as { version: string }).version,
  );
else if (!isKnown) {
  console.error(USAGE);
  process.exitCode = 2;
} else {
  try {
    await run();
  } catch (error) {
    const { code, message, stack } = error as Error & { code?: string };
    console.error(code ? `${code}: ${message}` : stack);
    process.exit(1);
  }
}
