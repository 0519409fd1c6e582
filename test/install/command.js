import { execFile } from 'node:child_process';
import { delimiter, dirname } from 'node:path';

/** `npm run` passes its own settings down in variables, which a user's shell does not have. */
const environment = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^npm_(package|lifecycle|config_local_prefix)/.test(name)),
);

/** Runs a command with `node` first on its PATH. Resolves with all that it printed, and rejects if it fails or hangs. */
export function run(cwd, [command, ...args], node = process.execPath) {
  const env = {
    ...environment,
    PATH: dirname(node) + delimiter + process.env.PATH,
    NO_COLOR: '1',
    CI: 'true',
  };
  return new Promise((resolve, reject) => {
    const options = { cwd, env, timeout: 900_000, maxBuffer: 2 ** 24 };
    execFile(command, args, options, (error, stdout, stderr) => {
      if (error)
        reject(new Error(`${[command, ...args].join(' ')} failed:\n${stdout}${stderr}`, { cause: error }));
      else resolve(stdout + stderr);
    }).stdin.end();
  });
}
