import fc from 'fast-check';
import { defineSource } from 'nestjs-ringside';

export const kinds = defineSource('kinds', {
  columns: {
    id: 'int',
    flag: 'boolean?',
    small: 'smallint?',
    big: 'bigint?',
    real: 'real?',
    double: 'double?',
    sum: 'numeric?',
    text: 'text',
    uuid: 'uuid?',
    raw: 'bytes?',
    doc: 'json?',
    at: 'timestamp?',
    day: 'date?',
  },
  key: ['id'],
});

const UUID = '123e4567-e89b-12d3-a456-426614174000';
export const kind = (id, text = `t${id}`) => ({
  id,
  flag: id % 2 === 0,
  small: id % 100,
  big: BigInt(id),
  real: id % 3 ? id / 2 : NaN,
  double: id % 2 ? null : -Infinity,
  sum: `${id}.50`,
  text,
  uuid: UUID,
  raw: Uint8Array.of(id % 256),
  doc: { id },
  at: id * 1000,
  day: 0,
});

export const oneOf = (...values) => fc.noBias(fc.constantFrom(...values));

/** JSON that `JSON.stringify` cannot write. `toJson` puts each in the place of its name. */
const UNWRITABLE = {
  '<lists>': '['.repeat(7000) + ']'.repeat(7000),
  '<objects>': '{"a":'.repeat(2500) + 1 + '}'.repeat(2500),
  '<huge>': '1e999',
  '<minus zero>': '-0',
  '<prototype>': '{"__proto__":{"eq":1}}',
};

export const toJson = (value) =>
  (JSON.stringify(value) ?? '').replace(/"(<[a-z ]+>)"(?!:)/g, (all, name) => UNWRITABLE[name] ?? all);

/** Any JSON value, and often one that some field or column only just takes or refuses. */
export const junk = fc.oneof(
  oneOf(null, true, false, 0, 1, -1, 0.5, 2 ** 31, 2 ** 53, 1e308, [], {}, [null], [[]], { toString: 1 }),
  oneOf('', '1', '-0', '1e999999', '0x10', 'NaN', '-Infinity', '\0', '\ud800', '%', '\\', 'AA==', 'A', UUID),
  oneOf('2026-02-30', '2026-01-01T00:00:00Z', '9'.repeat(3000), 'x'.repeat(3000), '__proto__', 'constructor'),
  oneOf(...Object.keys(UNWRITABLE)),
  fc.jsonValue({ maxDepth: 2 }),
);

function pathsOf(value, path = []) {
  if (typeof value !== 'object' || value === null) return [];
  return Object.keys(value).flatMap((key) => [[...path, key], ...pathsOf(value[key], [...path, key])]);
}

/** One edit to a JSON value: a member is replaced, removed, renamed or repeated. */
export const edit = fc
  .record({
    kind: oneOf('replace', 'replace', 'replace', 'remove', 'rename', 'repeat'),
    depth: fc.noBias(fc.integer({ min: 1, max: 4 })),
    place: fc.noBias(fc.nat(0xffff)),
    value: junk,
  })
  .map((change) =>
    Object.assign((original) => edited(original, change), { toString: () => JSON.stringify(change) }),
  );

function edited(original, { kind, depth, place, value }) {
  const copy = JSON.parse(JSON.stringify(original));
  const paths = pathsOf(copy).filter(({ length }) => length <= depth);
  if (paths.length === 0) return value;
  const path = paths[place % paths.length];
  const key = path.pop();
  const parent = path.reduce((each, name) => each[name], copy);
  const old = parent[key];
  if (kind === 'replace') parent[key] = value;
  else if (Array.isArray(parent)) parent.splice(Number(key), 1, ...(kind === 'repeat' ? [old, old] : []));
  else if (kind === 'repeat') parent[key] = [old, old];
  else if (delete parent[key] && kind === 'rename') parent[typeof value === 'string' ? value : 'other'] = old;
  return copy;
}
