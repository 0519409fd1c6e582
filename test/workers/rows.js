// Rows whose every field follows from `n`, so that a torn or misplaced one shows.

export const COLUMNS = { n: 'int', big: 'bigint', half: 'double?', text: 'text?', blob: 'bytes?' };

export function rowOf(n) {
  const length = n % 97 === 0 ? 3000 : n % 5 === 0 ? n % 41 : n % 13;
  return {
    n,
    big: BigInt(n) * 1_000_000_007n,
    half: n % 3 === 0 ? null : n / 2,
    text: n % 7 === 0 ? null : `${n}${n % 4 === 0 ? 'é☃' : 'x'}`.repeat(length).slice(0, length),
    blob: n % 11 === 0 ? new Uint8Array(n % 50).fill(n) : null,
  };
}

export function isIntact(row) {
  const { big, half, text, blob } = rowOf(row.n);
  const sameBlob = blob === null ? row.blob === null : row.blob?.join() === blob.join();
  return row.big === big && row.half === half && row.text === text && sameBlob;
}
