import type { Run } from './change.js';
import { preview, tagOf, toError } from './errors.js';
import type { CommitMetadata, Profile, Signal } from './events.js';
import type { Rule } from './options.js';

/** In characters of JSON. */
const MAX_METADATA = 4096;
/** What a tag is taken to cost beside its metadata, which is held both as text and parsed. */
const TAG_BYTES = 256;

export type Stamps = Omit<Profile, 'delivered'>;

/** Checks a commit's metadata, and copies it as JSON text. */
export const metadataText: Rule<string> = (value, refuse) => {
  let text: string | undefined;
  try {
    if (tagOf(value) === 'Object') text = JSON.stringify(value);
  } catch (thrown) {
    refuse(`must be JSON: ${toError(thrown).message}`);
  }
  if (!text?.startsWith('{')) return refuse(`must be a JSON object, not ${preview(value)}.`);
  if (text.length <= MAX_METADATA) return text;
  return refuse(`may be ${MAX_METADATA} characters of JSON at most, and is ${text.length}.`);
};

/** What the changes of one commit carry beside their rows. Most commits have none. */
export class Tag {
  #metadata: CommitMetadata | undefined;

  constructor(
    readonly text: string | undefined,
    readonly stamps: Stamps | undefined,
  ) {}

  /** Frozen throughout, since every subscriber gets this one object. */
  get metadata(): CommitMetadata | undefined {
    if (this.text === undefined) return undefined;
    return (this.#metadata ??= JSON.parse(this.text, (_, value: unknown) =>
      Object.freeze(value),
    ) as CommitMetadata);
  }

  get bytes(): number {
    return TAG_BYTES + 2 * (this.text?.length ?? 0);
  }
}

/** Finds the tags of one topic's changes. */
export interface TagSource {
  find(sequence: number): Tag | undefined;
  /** The `delivered` stamp of a change that is built now. */
  now(): number;
  /** The tags of these entries as of now, for a batch, which builds its changes later. */
  capture(entries: readonly (Run | Signal)[]): TagSource | undefined;
}
