import fc from 'fast-check';

// What the *.fuzz.spec.ts files share. A long campaign: FUZZ_RUNS=100 FUZZ_SEED=7 npm test -- fuzz

function setting(name: string, otherwise: number): number {
  const value = Number(process.env[name] || otherwise);
  if (!Number.isSafeInteger(value) || value < 1) throw new Error(`${name} must be a whole number above 0.`);
  return value;
}

const MULTIPLIER = setting('FUZZ_RUNS', 1);
const SEED = setting('FUZZ_SEED', 1);

/** The time-out of a test that fuzzes, which grows with the campaign. */
export const FUZZ_TIMEOUT = Math.min(60_000 * MULTIPLIER, 2 ** 31 - 1);

/** The parameters of `fc.assert`: `usual` cases times FUZZ_RUNS, drawn from FUZZ_SEED. */
export function campaign(usual: number) {
  return { numRuns: usual * MULTIPLIER, seed: SEED, includeErrorInReport: true };
}

const AWKWARD = [
  ...['\0', '\ud800', '\udc00', '\ufeff', '\u2028', '\u00a0', '\n', '\r', '\t', ' ', 'é', 'İ', '😀', '٣'],
  ...'\'"`\\()[]{},;:.+-*/$%_=<>',
  ...['0', '-0', '-1', '1e999', '1e-999', '2147483648', '9007199254740993', '99999999999999999999999'],
  ...['NaN', 'Infinity', 'null', '__proto__', 'constructor', 'toString'],
];

/** Edits that work on any sequence. `at` and `from` are taken modulo its length. */
function edited<T>(seeds: T[][], insertion: fc.Arbitrary<T[]>): fc.Arbitrary<T[]> {
  const edit = fc.record({
    kind: fc.constantFrom('replace', 'insert', 'remove', 'replace', 'repeat', 'swap', 'splice', 'cut'),
    at: fc.noBias(fc.nat(0xffff)),
    from: fc.noBias(fc.nat(0xffff)),
    length: fc.integer({ min: 1, max: 4 }),
    insertion,
  });
  const edits = fc.oneof(
    fc.array(edit, { minLength: 1, maxLength: 1 }),
    fc.array(edit, { minLength: 1, maxLength: 4 }),
  );
  return fc.tuple(fc.noBias(fc.constantFrom(...seeds)), edits).map(([seed, steps]) =>
    steps.reduce((items, { kind, length, insertion, ...place }) => {
      const at = place.at % (items.length + 1);
      if (kind === 'cut') return items.slice(0, at);
      if (kind === 'insert') return items.toSpliced(at, 0, ...insertion);
      if (kind === 'replace') return items.toSpliced(at, insertion.length, ...insertion);
      if (kind === 'remove') return items.toSpliced(at, length);
      if (kind === 'repeat') return items.toSpliced(at, 0, ...items.slice(at, at + length));
      const donor = kind === 'swap' ? items : seeds[place.from % seeds.length];
      const from = place.from % (donor.length + 1);
      return items.toSpliced(at, kind === 'swap' ? length : 0, ...donor.slice(from, from + length));
    }, seed),
  );
}

/** One of `seeds` after a few edits to its tokens or its characters. `words` are more tokens to put in. */
export function mutatedText(seeds: string[], words: string[] = []): fc.Arbitrary<string> {
  const tokenized = seeds.map((seed) => seed.match(/(?:\w+|'[^']*'|[^])\s*/gu) ?? []);
  const known = [...new Set([...tokenized.flat(), ...words.map((word) => `${word} `)])];
  const awkward = fc.noBias(fc.constantFrom(...AWKWARD));
  const token = fc.oneof(fc.noBias(fc.constantFrom(...known)), awkward).map((text) => [text]);
  const character = fc.oneof(awkward, fc.string({ minLength: 1, maxLength: 1 })).map((text) => [text]);
  const spelled = seeds.map((seed) => seed.split(''));
  return fc
    .oneof({ weight: 2, arbitrary: edited(tokenized, token) }, edited(spelled, character))
    .map((pieces) => pieces.join(''));
}

/** One of `seeds` after a few edits, which favour the values that break a length or a count. */
export function mutatedBytes(seeds: Uint8Array[]): fc.Arbitrary<Uint8Array> {
  const insertion = fc.oneof(
    fc.array(fc.nat(255), { minLength: 1, maxLength: 1 }),
    fc.constantFrom([0], [1], [0x7f], [0x80], [0xff], [0xff, 0xff], [0, 0, 0, 0], [0xff, 0xff, 0xff, 0xff]),
    fc.constantFrom([0x7f, 0xff, 0xff, 0xff], [0xff, 0xff, 0xff, 0x7f], [0x80, 0, 0, 0], [0, 0, 0, 0x80]),
  );
  const listed = seeds.map((seed) => [...seed]);
  return edited(listed, insertion).map((bytes) => Uint8Array.from(bytes));
}

/** What V8 and WebAssembly say of a bug. Wrapping that in a RingsideError does not make it clear. */
const ACCIDENT =
  /Cannot read propert|Cannot destructure|Cannot convert \S+ to|is not iterable|\S is not a function|Maximum call stack|Invalid (array|typed array|string) length|outside (the|of buffer) bounds|out of bounds|Aborted\(|\[object Object\]/;

/** Throws unless `error` is a RingsideError whose message is short and tells of no accident. */
export function assertClearError(error): void {
  const { name, code, message } = error ?? {};
  if (name !== 'RingsideError' || !/^[A-Z_]+$/.test(code)) throw error;
  if (message.length >= 10 && message.length <= 2000 && !ACCIDENT.test(message)) return;
  throw new Error(`An unclear message of ${message.length} characters: ${message.slice(0, 500)}`);
}

/** What `run` gives, or `undefined` if it is refused with a clear error. */
export function unlessRefused<T>(run: () => T): T | undefined {
  try {
    return run();
  } catch (error) {
    assertClearError(error);
    return undefined;
  }
}
