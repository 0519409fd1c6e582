// One string holds a query for both sides. Where they differ it has «ours¦theirs», and these may nest.

export const either = (ours: string, theirs: string) => `«${ours}¦${theirs}»`;
export const onlyTheirs = (text: string) => either('', text);

function resolve(text: string, side: '$1' | '$2'): string {
  while (text.includes('«')) text = text.replace(/«([^«¦»]*)¦([^«¦»]*)»/g, side);
  return text;
}

export const forRingside = (text: string) => resolve(text, '$1');

/** Stands, on the Postgres side, for the number of commits made before the view was created. */
export const BORN = '$born';
export const forPostgres = (text: string, born: number) => resolve(text, '$2').replaceAll(BORN, String(born));

/** On the Postgres side, a source's watermark, or the clock. */
export const markOf = (name: string) => `(SELECT mark FROM marks WHERE name = '${name}')`;

export const seconds = (count: number) => `interval '${count} seconds'`;
