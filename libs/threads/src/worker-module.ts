import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { preview, RingsideError } from '../../data/src/index.js';

const RECIPE = `A worker thread loads its module as a file of its own, so it must be compiled JavaScript on disk.
  1. Name the compiled file, from the file that configures it:
       module: path.join(import.meta.dirname, 'feed.worker.js')    // ES modules. A bundler would rewrite new URL(..., import.meta.url)
       module: path.join(__dirname, 'feed.worker.js')              // CommonJS
  2. Keep it in the build. Bundlers drop files that nothing imports: in nest-cli.json set
       "compilerOptions": { "builder": "tsc" }    (and no "webpack": true)
     or make the worker file a second entry, as node_modules/nestjs-ringside/docs/install.md shows.
  3. Under ts-node or Jest, build first and name the file in dist.`;

function isFile(path: string): boolean {
  try {
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** The file URL of a user's worker module. `owner` starts the message if there is none. */
export function locateWorkerModule(owner: string, module: string | URL): string {
  const refuse = (reason: string): never => {
    throw new RingsideError('WORKER_MODULE', `${owner}: ${reason}\n${RECIPE}`, { module: String(module) });
  };
  const given = String(module);
  if (/^[a-z][a-z\d+.-]+:/i.test(given) && !given.startsWith('file:')) {
    refuse(`the worker module must be a path or a file URL, not ${preview(given)}.`);
  }
  const path = given.startsWith('file:') ? fileURLToPath(given) : resolve(given);
  if (/\.[cm]?tsx?$/.test(path)) refuse(`the worker module ${path} is TypeScript.`);
  if (!isFile(path)) refuse(`the worker module ${path} was not found.`);
  return pathToFileURL(path).href;
}

/** Our own entry file is lost in the same way, when the package itself is bundled. */
export function assertWorkerEntry(owner: string, path: string): void {
  if (isFile(path)) return;
  throw new RingsideError(
    'WORKER_MODULE',
    `${owner}: Ringside's own worker file ${path} was not found, which happens when nestjs-ringside is bundled. ` +
      `Mark it as external in the bundler, or set "compilerOptions": { "builder": "tsc" } in nest-cli.json.`,
  );
}

/** The default export of an ES or CommonJS module. */
export async function loadWorkerModule(url: string): Promise<(...args: unknown[]) => unknown> {
  // Written plainly, the CommonJS build would turn this import into a `require`.
  // eslint-disable-next-line @typescript-eslint/no-implied-eval
  const load = new Function('url', 'return import(url)') as (url: string) => Promise<{ default?: unknown }>;
  const exported = (await load(url)).default;
  const run =
    typeof exported === 'function' ? exported : (exported as { default?: unknown } | undefined)?.default;
  if (typeof run === 'function') return run as (...args: unknown[]) => unknown;
  throw new RingsideError(
    'WORKER_MODULE',
    `The worker module ${fileURLToPath(url)} must export a function by default: ` +
      '`export default async (source, { data, signal }) => {}`.',
  );
}
