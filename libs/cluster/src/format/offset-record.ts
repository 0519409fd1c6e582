import { decodeJson, isText, VERSION } from './version.js';

/** What a stream stores for a connector, as JSON. The offset holds only for these lives of its sources. */
interface StoredOffset {
  readonly offset: string;
  readonly sources: readonly (readonly [name: string, life: string])[];
}

export function encodeOffset(offset: string, sources: ReadonlyMap<string, string>): string {
  return JSON.stringify({ v: VERSION, offset, sources: [...sources] });
}

export function decodeOffset(text: string | undefined): StoredOffset | undefined {
  if (text === undefined) return undefined;
  return decodeJson<StoredOffset>(
    "a connector's offset",
    text,
    ({ offset, sources }) =>
      isText(offset) && sources.every((pair) => pair.length === 2 && pair.every(isText)),
  );
}
