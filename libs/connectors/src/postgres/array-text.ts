/** Reads an array as Postgres prints it, such as `{{1,NULL},{"a b",c}}`. Its bounds are dropped. */
export function parseArray(text: string, delimiter: string, element: (text: string) => unknown): unknown[] {
  let at = text.indexOf('{');

  function quoted(): string {
    let value = '';
    let from = ++at;
    for (; at < text.length && text[at] !== '"'; at++) {
      if (text[at] !== '\\') continue;
      value += text.slice(from, at);
      from = ++at;
    }
    return value + text.slice(from, at++);
  }

  function item(): unknown {
    if (text[at] === '{') return list();
    if (text[at] === '"') return element(quoted());
    const from = at;
    while (at < text.length && text[at] !== delimiter && text[at] !== '}') at++;
    const bare = text.slice(from, at);
    return bare === 'NULL' ? null : element(bare);
  }

  function list(): unknown[] {
    const items: unknown[] = [];
    if (text[at + 1] === '}') at++;
    else {
      do {
        at++;
        items.push(item());
      } while (text[at] === delimiter);
    }
    at++;
    return items;
  }

  return list();
}
