import type { RingsideError } from 'nestjs-ringside/core';
import { SCRIPT_SEPARATOR, type Components, type Listed } from './components.js';
import { withoutExcerpt, type Field } from './field.js';

/** The view's query or the script that an error of the boot is about, and the place in it. */
export function sqlAtFault(
  { message, details }: RingsideError,
  { views, sql }: Components,
): { listed: Listed<unknown>; field: Field; offset: number } | undefined {
  const { line, column } = details;
  if (typeof line !== 'number' || typeof column !== 'number' || !/^(View "|Ringside)/.test(message))
    return undefined;
  const offsetIn = (text: string): number => {
    const lines = text.split('\n');
    const before = Array.from(lines[line - 1] ?? '').slice(0, column - 1);
    return [...lines.slice(0, line - 1), before.join('')].join('\n').length;
  };
  const view = views.find(({ made }) => message.startsWith(`View "${made.name}"`));
  if (view) return { listed: view, field: view.field.at('sql'), offset: offsetIn(view.made.sql) };
  let offset = offsetIn(sql.map(({ made }) => made).join(SCRIPT_SEPARATOR));
  for (const listed of sql) {
    const length = listed.made.length + SCRIPT_SEPARATOR.length;
    if (offset < length) return { listed, field: listed.field, offset };
    offset -= length;
  }
  return undefined;
}

/** Throws an error of the boot at its place in the file. Returns if it has none. */
export function blame(error: RingsideError, components: Components): void {
  const { message, details } = error;
  const sql = sqlAtFault(error, components);
  sql?.field.fail(withoutExcerpt(message).replace(/^.*?line \d+, column \d+: /, ''), sql.offset);

  const { views, reactions, connectors, bootstrap, topics } = components;
  const quoted = [...message.matchAll(/"([^"]+)"/g)].map(([, name]) => name);
  const feeders = /bootstrap provider/i.test(message) ? bootstrap : [...bootstrap, ...connectors];
  const parts = /reaction/i.test(message) ? reactions : feeders;
  const culprit =
    (/^View "|cycle among/.test(message) ? views.find(({ made }) => made.name === quoted[0]) : undefined) ??
    parts.findLast(({ made }) => made.name !== undefined && made.name === (details.reaction ?? quoted[0])) ??
    parts.findLast((part) => part.topics.some((name) => quoted.includes(name.text()))) ??
    topics.get(quoted.find((name) => topics.has(name)) ?? '');
  culprit?.field.blame(error);
}
