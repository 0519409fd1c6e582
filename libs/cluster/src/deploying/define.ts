import { newToken } from '../context.js';
import { encodeManifest, type Manifest } from '../format/manifest.js';
import type { Ledger } from '../ledger.js';
import type { Append, Appended } from '../store/store.js';

/** Replaces the manifest that the ledger has now. The answer is `stale` if another replica has done so first. */
export function define(
  ledger: Ledger,
  manifest: Manifest,
  signal: AbortSignal,
  more: Pick<Append, 'once' | 'attach' | 'values' | 'lease'> = {},
): Promise<Appended> {
  const [producer, body] = [newToken(), encodeManifest(manifest)];
  const versions = { version: ledger.version, nextVersion: newToken() };
  return ledger.append(
    { ...more, ...versions, producer, counter: 1, kind: 'define', header: more.attach ?? '', body },
    signal,
  );
}

/** An entry with no rows. */
export function mark(
  ledger: Ledger,
  entry: Pick<Append, 'kind' | 'header' | 'lease'>,
  signal: AbortSignal,
): Promise<Appended> {
  return ledger.append({ ...entry, producer: newToken(), counter: 1, body: new Uint8Array(0) }, signal);
}
