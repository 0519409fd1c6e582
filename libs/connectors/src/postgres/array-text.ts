import { malformed } from './malformed.js';

/** Postgres's own limit. */
const MAX_DIMENSIONS = 6;
const BOUNDS = /^(?:\[-?\d+:-?\d+]){1,6}=/;

/** Reads an array as Postgres prints it, such as `{{1,NULL},{"a b",c}}`. Its bounds are dropped. */
export function parseArray(text: string, delimiter: string, element: (text: string) => unknown): unknown[] {
  let at = text[0] === '[' ? (BOUNDS.exec(text)?.[0].length ?? 0) : 0;

  function refuse(): never {
    throw malformed(
      'array',
      at < text.length ? `it cannot be read from character ${at + 1}` : 'it ends early',
    );
  }

  function pass(mark: string): void {
    if (text[at] !== mark) refuse();
    at++;
  }

  function quoted(): string {
    let value = '';
    let from = ++at;
    for (; at < text.length && text[at] !== '"'; at++) {
      if (text[at] !== '\\') continue;
      value += text.slice(from, at);
      from = ++at;
    }
    value += text.slice(from, at);
    pass('"');
    return value;
  }

  function item(depth: number): unknown {
    if (text[at] === '{') return list(depth + 1);
    if (text[at] === '"') return element(quoted());
    const from = at;
    while (at < text.length && text[at] !== delimiter && text[at] !== '}') at++;
    if (at === from) refuse();
    const bare = text.slice(from, at);
    return bare === 'NULL' ? null : element(bare);
  }

  function list(depth: number): unknown[] {
    if (depth > MAX_DIMENSIONS) refuse();
    pass('{');
    const items = text[at] === '}' ? [] : [item(depth)];
    while (text[at] === delimiter) {
      at++;
      items.push(item(depth));
    }
    pass('}');
    return items;
  }

  const items = list(1);
  return at < text.length ? refuse() : items;
}
