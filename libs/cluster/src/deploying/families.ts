import type { Entry, SourceEntry } from '../../../core/src/replicating.js';

/** Groups things that are joined through `linksOf`. Each group keeps their order. */
export function connected<T>(all: readonly T[], linksOf: (item: T) => Iterable<T>): T[][] {
  const groups = new Map<T, T[]>();
  const found = new Set<T[]>();
  for (const item of all) {
    const group = groups.get(item) ?? [];
    if (!groups.has(item)) {
      const members = new Set([item]);
      for (const member of members) for (const other of linksOf(member)) members.add(other);
      for (const member of members) groups.set(member, group);
    }
    group.push(item);
    found.add(group);
  }
  return [...found];
}

/** The topics that must share a stream: those that views join, and those that one connector writes in one commit. */
export function familiesOf(entries: readonly Entry[]): Entry[][] {
  const fedWith = (entry: Entry): Entry[] =>
    entry.kind === 'source' ? (entry as SourceEntry).feeders.flatMap(({ sources }) => sources) : [];
  const given = new Set(entries);
  return connected(entries, (entry) =>
    [...entry.inputs, ...entry.readers, ...fedWith(entry)].filter((other) => given.has(other)),
  );
}
