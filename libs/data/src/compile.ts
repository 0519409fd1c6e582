/**
 * Builds a function that is specialised to one schema, so that each of its property and array accesses sees one
 * shape. `body` must hold no user text: names and values come in through `bindings`.
 */
export function compile<F>(bindings: Record<string, unknown>, body: string): F {
  // V8 shares what it learns between functions of equal source. The random comment keeps schemas apart.
  const source = `"use strict"; // ${Math.random()}\nconst { ${Object.keys(bindings).join(', ')} } = bindings;\n${body}`;
  // eslint-disable-next-line @typescript-eslint/no-implied-eval
  return (new Function('bindings', source) as (values: unknown) => F)(bindings);
}

/** `{ n0: a, n1: b }` for `numbered('n', [a, b])`. */
export function numbered(prefix: string, values: readonly unknown[]): Record<string, unknown> {
  return Object.fromEntries(values.map((value, index) => [prefix + String(index), value]));
}
