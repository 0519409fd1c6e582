/** Comments, strings, quoted names, words, and any other character. What is not closed runs to the end. */
const TOKEN =
  /--.*|\/\*|[eE]'(?:[^'\\]+|\\[^]|'')*'?|'[^']*'?|(\$(?:[a-zA-Z_\u0080-\uffff][\w\u0080-\uffff]*)?\$)|(?:"[^"]*"?)+|[\w\u0080-\uffff][\w$\u0080-\uffff]*|\S/g;

function endOfComment(text: string, from: number): number {
  const marks = /\/\*|\*\//g;
  marks.lastIndex = from;
  for (let depth = 1; depth > 0;) {
    const mark = marks.exec(text);
    if (!mark) return text.length;
    depth += mark[0] === '/*' ? 1 : -1;
  }
  return marks.lastIndex;
}

function wordsOf(text: string): string[] {
  const words: string[] = [];
  const tokens = new RegExp(TOKEN);
  for (let match = tokens.exec(text); match; match = tokens.exec(text)) {
    const [word, dollarQuote] = match;
    if (word === '/*') tokens.lastIndex = endOfComment(text, tokens.lastIndex);
    else if (dollarQuote) {
      const close = text.indexOf(dollarQuote, tokens.lastIndex);
      tokens.lastIndex = close < 0 ? text.length : close + dollarQuote.length;
    } else if (!word.startsWith('--')) words.push(word.startsWith('"') ? word : word.toLowerCase());
  }
  return words;
}

/** The names after CREATE SOURCE. Injection tokens need them before the parser has loaded. It never throws. */
export function sourceNamesIn(text: string): string[] {
  const words = wordsOf(text);
  return words.flatMap((word, n) => {
    if (word !== 'create' || words[n + 1] !== 'source' || (n > 0 && words[n - 1] !== ';')) return [];
    let at = words.slice(n + 2, n + 5).join(' ') === 'if not exists' ? n + 5 : n + 2;
    const parts = [words[at] ?? ''];
    for (; words[at + 1] === '.'; at += 2) parts.push(words[at + 2] ?? '');
    if (!parts.every((part) => /^(".+"$|[a-z_])/s.test(part))) return [];
    return parts
      .map((part) => (part.startsWith('"') ? part.slice(1, -1).replaceAll('""', '"') : part))
      .join('.');
  });
}
