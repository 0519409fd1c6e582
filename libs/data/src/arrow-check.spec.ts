import { describe, expect, it } from '@jest/globals';
import * as arrow from 'apache-arrow';
import { checkArrow } from './arrow-check.js';

function check(bytes: Uint8Array) {
  const walk = checkArrow(bytes.length);
  let step = walk.next();
  while (!step.done) step = walk.next(bytes.subarray(step.value.start, step.value.end));
  return step.value;
}

const part = arrow.tableFromArrays({ n: Int32Array.of(1, 2), word: ['a', 'b'], list: [[1], [2, 3]] });
const table = part.concat(part);

describe.each(['file', 'stream'] as const)('the check of an Arrow %s', (format) => {
  const bytes = arrow.tableToIPC(table, format);

  it('passes sound ones, also without rows', () => {
    for (const each of [bytes, arrow.tableToIPC(new arrow.Table(table.schema), format)])
      expect(check(each).hasFooter).toBe(format === 'file');
  });

  it('lets through no damaged byte that keeps the reader looping, or that makes up rows', () => {
    const counts = new Set<number>();
    for (let at = 0; at < bytes.length; at++) {
      const damaged = bytes.slice();
      damaged[at] ^= 0x40;
      try {
        check(damaged);
        counts.add(arrow.tableFromIPC(damaged).numRows);
      } catch {
        // Either of them may refuse it.
      }
    }
    expect(Math.max(...counts)).toBe(4);
  });
});
