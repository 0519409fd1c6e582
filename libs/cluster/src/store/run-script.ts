import type { RingsideError } from '../../../data/src/index.js';
import type { Argument, Send } from './link.js';
import type { Script } from './lua/script.js';

/** Redis's JSON parser refuses half a surrogate pair, which text that was cut short may end in. */
function toJson(request: object): string {
  const json = JSON.stringify(request);
  if (!json.includes('\\ud')) return json;
  return json.replace(/\\\\|\\ud[89a-f][0-9a-f]{2}/g, (escape) => (escape.length === 2 ? escape : '\ufffd'));
}

/** `request` is ARGV[1], and `rest` follow it. */
export async function runScript(
  send: Send,
  { sha, source }: Script,
  keys: readonly string[],
  request: object,
  rest: readonly Argument[] = [],
): Promise<unknown> {
  const args = [keys.length, ...keys, toJson(request), ...rest];
  try {
    return await send('evalsha', [sha, ...args], keys[0]);
  } catch (error) {
    // It did not run, so this is no second sending.
    if ((error as RingsideError).details.reply !== 'NOSCRIPT') throw error;
    return send('eval', [source, ...args], keys[0]);
  }
}
