import { folded, isComment, lexemesOf, unquoted } from '../parse/lexemes.js';

/** `CREATE SOURCE IF NOT EXISTS`, and a topic's 200 characters if every other one is a dot. */
const MAX_HEAD = 205;

/** The first words of each statement. */
function* headsOf(script: string): Generator<string[]> {
  let words: string[] = [];
  for (const { text } of lexemesOf(script)) {
    if (text === ';') {
      yield words;
      words = [];
    } else if (words.length < MAX_HEAD && !isComment(text)) words.push(text);
  }
  yield words;
}

function sourceNameOf(head: readonly string[]): string | undefined {
  const words = head.map((word) => (/^[a-z_]/i.test(word) ? folded(word) : word));
  if (words[0] !== 'create' || words[1] !== 'source') return undefined;
  let at = words.slice(2, 5).join(' ') === 'if not exists' ? 5 : 2;
  const parts = [words[at] ?? ''];
  for (; words[at + 1] === '.'; at += 2) parts.push(words[at + 2] ?? '');
  if (!parts.every((part) => /^(".+"$|[a-z_])/s.test(part))) return undefined;
  return parts.map((part) => (part.startsWith('"') ? unquoted(part) : part)).join('.');
}

/** The names after CREATE SOURCE. Injection tokens need them before the parser has loaded. It never throws. */
export function sourceNamesIn(script: string): string[] {
  const names: string[] = [];
  for (const head of headsOf(script)) {
    const name = sourceNameOf(head);
    if (name !== undefined) names.push(name);
  }
  return names;
}
