import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { describe } from '@jest/globals';
import { chromium } from 'playwright-core';

const executablePath =
  process.env.CHROMIUM ??
  (process.env.PATH ?? '')
    .split(delimiter)
    .flatMap((folder) => ['chromium', 'chromium-browser', 'google-chrome'].map((name) => join(folder, name)))
    .find(existsSync);

if (!executablePath) {
  const advice =
    'The browser tests need Chromium. Run `apt-get install chromium`, or set CHROMIUM to its path.';
  if (process.env.CI === 'true') throw new Error(advice);
  console.warn(`${advice} They are skipped.`);
}

export const describeInBrowser = executablePath ? describe : describe.skip;

export function launchBrowser() {
  const quiet = ['--disable-quic', '--disable-background-networking', '--disable-component-update'];
  return chromium.launch({ executablePath, args: ['--disable-gpu', ...quiet] });
}
