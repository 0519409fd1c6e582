import { createRequire } from 'node:module';
import { RingsideError } from 'nestjs-ringside/core';

const require = createRequire(import.meta.url);

function isInstalled(name: string): boolean {
  try {
    return require.resolve(name) !== '';
  } catch (error) {
    return (error as { code?: string }).code !== 'MODULE_NOT_FOUND';
  }
}

/** The command that installs those of these packages that are missing, if any is. */
export function installCommand(names: readonly string[]): string | undefined {
  const missing = names.filter((name) => !isInstalled(name));
  if (missing.length === 0) return undefined;
  // Nest's packages work only with those of the same major version.
  const pinned = (name: string): string =>
    name.startsWith('@nestjs/') ? `${name}@${nestVersion().split('.')[0]}` : name;
  return `npm install ${missing.map(pinned).join(' ')}`;
}

function nestVersion(): string {
  const manifest = require.resolve('@nestjs/core').replace(/[^\\/]+$/, 'package.json');
  return (require(manifest) as { version: string }).version;
}

export function requirePeers(names: readonly string[], owner = 'The server'): void {
  const command = installCommand(names);
  if (command)
    throw new RingsideError('MISSING_PACKAGE', `${owner} needs more packages. Run \`${command}\`.`);
}
