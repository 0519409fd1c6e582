import { damaged, isCount, isText, parseJson } from './version.js';

/** An entry of a stream. A `moved` entry's header is the `define` entry at which its stream's topics go on. */
export interface Place {
  readonly stream: string;
  readonly id: number;
}

export function decodePlace(header: string): Place {
  const what = "a stream's move";
  const place = parseJson(what, header) as Place | null;
  if (!place || !isText(place.stream) || !isCount(place.id)) throw damaged(what);
  return place;
}
