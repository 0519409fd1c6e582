import {
  COMMIT_END,
  compile,
  DELETE,
  INSERT,
  keyIsInRow,
  keyPart,
  mixText,
  numbered,
  UPDATE,
  type Chunk,
  type Column,
  type Schema,
} from '../../data/src/index.js';
import type { Log } from './log.js';
import type { RowIndex } from './row-index.js';
import { sameBytes, sameRowCode } from './row-operations.js';

export const PAGE_BITS = 10;
export const PAGE_ROWS = 2 ** PAGE_BITS;
/** Rows are published after so many bytes, which lets the log bound its chunks. */
const PUBLISH_BYTES = 2 ** 18;
const BLOCK_ROWS = 256;

/** What compiled code needs of a table. */
export interface TableState {
  readonly size: number;
  /** Of the rows alone. */
  rowBytes: number;
  readonly pages: readonly Chunk[];
  readonly seen: readonly boolean[];
  readonly index: RowIndex;
  writablePage(row: number): Chunk;
  /** Gives the row for a new key. */
  append(hash: number): number;
  remove(hash: number, row: number): void;
}

export interface TableCode {
  readonly hash: (chunk: Chunk, at: number) => number;
  /** The row with this one's key, or -1. */
  readonly find: (chunk: Chunk, at: number) => number;
  /** Folds writes in, and appends what they changed to the log. */
  readonly apply: (chunk: Chunk, start: number, end: number, log: Log, time: number) => void;
}

/** Code for the cell of a lane in some row. */
type Cells = (lane: number) => string;

function isNull({ lane, nullLane, nullable }: Column, cells: Cells): string {
  return nullLane > 0 ? `(${cells(nullLane)} !== 0)` : nullable ? `(${cells(lane)} === null)` : 'false';
}

function hashCode({ key }: Schema, cells: Cells): string {
  const mix = (word: string): string => `hash = Math.imul(hash ^ ${word}, 0x9e3779b1); hash ^= hash >>> 15;`;
  const steps = key.map((column, n) => {
    const cell = cells(column.lane);
    const words = mix('words[0]') + mix('words[1]');
    const { lane } = column.type;
    let step = mix(cell);
    if (lane === 'object')
      step = `const text = ${keyPart(column) ? `part${n}(${cell})` : cell}; hash = mixText(hash, text, text.length);`;
    else if (lane === 'int64') step = `bigs[0] = ${cell}; ${words}`;
    else if (['int53', 'date', 'timestamp'].includes(column.type.name))
      step = mix(`(${cell} * 1024)`) + mix(`(${cell} * ${2 ** -22})`);
    // NaN has many patterns of bits, and -0 is 0.
    else if (lane.startsWith('float')) step = `floats[0] = ${cell} === ${cell} ? ${cell} + 0 : 0.5; ${words}`;
    return `if (${isNull(column, cells)}) { ${mix('-1')} } else { ${step} }`;
  });
  return `let hash = seed; ${steps.join('\n')} ${mix('0')}`;
}

function sameKeyCode({ key }: Schema, a: Cells, b: Cells): string {
  const tests = key.map((column, n) => {
    const [x, y] = [a(column.lane), b(column.lane)];
    let other = 'false';
    if (column.type.lane.startsWith('float')) other = `(${x} !== ${x} && ${y} !== ${y})`;
    else if (column.type.lane === 'object' && keyPart(column)) other = `part${n}(${x}) === part${n}(${y})`;
    const [xNull, yNull] = [isNull(column, a), isNull(column, b)];
    return `(${xNull} || ${yNull} ? ${xNull} === ${yNull} : ${x} === ${y} || ${other})`;
  });
  return tests.join(' && ') || 'true';
}

/** Whether equal keys have identical cells in this column. */
function hasOneSpelling({ type }: Column): boolean {
  return !['real', 'double', 'numeric', 'json'].includes(type.name);
}

/**
 * A table's loops, compiled for its schema: a view's table takes a change for most rows that its sources do. A block of
 * rows is hashed, then looked up, then written. In one loop, each row's cache misses would wait for the stores of the last.
 */
export function compileTable(schema: Schema, table: TableState): TableCode {
  const { width, rows, key } = schema;
  const lanes = Array.from({ length: width }, (_, n) => n + 1);
  const settled = key.filter(hasOneSpelling).flatMap(({ lane, nullLane }) => [lane, nullLane]);
  const varying = lanes.filter((lane) => !settled.includes(lane));
  const given: Cells = (lane) => `chunk[${lane}][at]`;
  const written: Cells = (lane) => `in${lane}[at]`;
  const held: Cells = (lane) => `page[${lane}][line]`;
  const fresh: Cells = (lane) => `fresh${lane}`;
  const old: Cells = (lane) => (settled.includes(lane) ? fresh(lane) : `old${lane}`);
  const logged =
    (shift: number): Cells =>
    (lane) =>
      `out${lane + shift}[used]`;
  const copy = (to: Cells, from: Cells, which = lanes): string =>
    which.map((lane) => `${to(lane)} = ${from(lane)};`).join(' ');
  const load = (to: Cells, from: Cells, which = lanes): string =>
    copy((lane) => `const ${to(lane)}`, from, which);
  const size = (cells: Cells): string =>
    [
      rows.rowBytes,
      ...rows.objectLanes.map((lane) => `(${cells(lane)} === null ? 0 : ${cells(lane)}.length)`),
    ].join(' + ');
  const turnTo = `page = pages[row >> ${PAGE_BITS}]; line = row & ${PAGE_ROWS - 1};`;
  const probe = (found: string): string => `
    const pairs = index.shards[(hash >>> 24) & index.shardMask], mask = pairs.length - 1;
    for (let pair = (hash << 1) & mask; (row = pairs[pair + 1] - 1) >= 0; pair = (pair + 2) & mask) {
      if (pairs[pair] === hash) { ${found} }
    }`;
  const find = (cells: Cells): string => probe(`${turnTo} if (${sameKeyCode(schema, cells, held)}) break;`);
  const inputs = `const kinds = chunk[0], ${lanes.map((lane) => `in${lane} = chunk[${lane}]`).join(', ')};`;
  // A hidden key can go from 1.0 to 1.00. That is no change, but a view that starts from this table must get it right.
  const respell = `page = table.writablePage(row); growth += size - (${size(old)}); ${copy(held, fresh, varying)}`;
  const { buffer } = new Float64Array(1);
  const { pages, seen, index } = table;
  return compile(
    {
      ...{ table, pages, seen, index, mixText, sameBytes, ...numbered('part', key.map(keyPart)) },
      ...{ floats: new Float64Array(buffer), bigs: new BigInt64Array(buffer), words: new Int32Array(buffer) },
      ...{ hashes: new Int32Array(BLOCK_ROWS), guesses: new Int32Array(BLOCK_ROWS) },
      // Random, so that nobody can choose keys that collide.
      seed: (Math.random() * 2 ** 30) | 0,
    },
    `function guess(chunk, start, end) {
      ${inputs}
      for (let at = start; at < end; at++) { ${hashCode(schema, written)} hashes[at - start] = hash; }
      for (let n = 0; n < end - start; n++) { const hash = hashes[n]; let row; ${probe('break;')} guesses[n] = row; }
    }
    function write(chunk, start, end, log, time, wanted) {
      ${inputs}
      for (let at = start; at < end; ) {
        const first = log.claim(wanted - at);
        const out = log.chunk, ${schema.changes.lanes.map((_, lane) => `out${lane} = out[${lane}]`).join(', ')};
        let used = first, bytes = 0, growth = 0;
        for (const room = out0.length; at < end && used < room && bytes < ${PUBLISH_BYTES}; at++) {
          const kind = kinds[at], hash = hashes[at - start];
          ${load(fresh, written)}
          // A row of this block may have come, gone or moved since the guess.
          let row = guesses[at - start], page, line = 0;
          if (row >= 0 && row < table.size) { ${turnTo} }
          if (page === undefined || !(${sameKeyCode(schema, fresh, held)})) { ${find(fresh)} }
          if (kind & ${DELETE}) {
            if (row >= 0) {
              const size = ${size(held)};
              ${copy(logged(0), held)}
              out0[used++] = ${DELETE}; bytes += size; growth -= size;
              table.remove(hash, row);
            }
          } else if (row < 0) {
            const size = ${size(fresh)};
            page = table.writablePage((row = table.append(hash)));
            line = row & ${PAGE_ROWS - 1};
            ${copy(held, fresh)} ${copy(logged(0), fresh)}
            out0[used++] = ${INSERT}; bytes += size; growth += size;
          } else {
            ${load(old, held, varying)}
            const size = ${size(fresh)};
            if (!(${sameRowCode(schema, fresh, old, settled)})) {
              const oldSize = ${size(old)};
              if (seen[row >> ${PAGE_BITS}]) page = table.writablePage(row);
              ${copy(logged(width), old)} ${copy(logged(0), fresh)} ${copy(held, fresh, varying)}
              out0[used++] = ${UPDATE}; bytes += size + oldSize; growth += size - oldSize;
            } ${keyIsInRow(schema) ? '' : `else { ${respell} }`}
          }
          if ((kind & ${COMMIT_END}) === 0) continue;
          if (used > first) out0[used - 1] |= ${COMMIT_END};
          else log.markCommitEnd(true);
        }
        table.rowBytes += growth;
        if (used > first) log.publish(used - first, bytes, time);
      }
    }
    return {
      hash(chunk, at) { ${hashCode(schema, given)} return hash; },
      find(chunk, at) { ${hashCode(schema, given)} let row, page, line; ${find(given)} return row; },
      apply(chunk, start, end, log, time) {
        for (let at = start; at < end; at += ${BLOCK_ROWS}) {
          const stop = Math.min(end, at + ${BLOCK_ROWS});
          guess(chunk, at, stop);
          write(chunk, at, stop, log, time, end);
        }
      },
    };`,
  );
}
