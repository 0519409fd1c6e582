import { expect, it } from '@jest/globals';
import fc from 'fast-check';
import { allocateDataRing, DataRingReader, DataRingWriter } from './index.js';

const shape = { rows: 8, heapBytes: 64, laneWidths: [4], maxReaders: 4 };

it('gives the 17th and the millionth reader a cursor that an earlier one left', () => {
  const writer = new DataRingWriter(allocateDataRing(shape));
  const staying = writer.join();
  const used = new Set();
  for (let n = 0; n < 1_000_000; n++) {
    const reader = writer.join();
    used.add(reader);
    writer.leave(reader);
  }
  expect([staying, ...used]).toEqual([0, 1]);
  expect([writer.join(), writer.join(), writer.join(), writer.join()]).toEqual([1, 2, 3, -1]);
});

it('is never full with no reader', () => {
  const writer = new DataRingWriter(allocateDataRing(shape));
  for (let n = 0; n < 10 * shape.rows; n++) {
    expect(writer.hasRow()).toBe(true);
    expect(writer.claimBytes(20)).toBeGreaterThanOrEqual(0);
    writer.advance(1);
  }
});

it('never writes over a row that any reader has yet to read, as readers join and leave', () => {
  const step = fc.tuple(fc.constantFrom('write', 'write', 'read', 'read', 'join', 'leave'), fc.nat(7));
  fc.assert(
    fc.property(
      fc.constantFrom(2 ** 31 - 5, -5),
      fc.array(step, { minLength: 50, maxLength: 300 }),
      (origin, steps) => {
        const ring = allocateDataRing(shape, origin);
        const lane = new Int32Array(ring.buffer, ring.laneOffsets[0], ring.rows);
        const writer = new DataRingWriter(ring);
        const readers = [];
        let written = 0;
        for (const [action, n] of steps) {
          const reader = readers[n % readers.length];
          if (action === 'join' && readers.length < shape.maxReaders) {
            const cursor = writer.join();
            readers.push({ cursor, end: new DataRingReader(ring, cursor), read: written });
          } else if (action === 'leave' && reader) {
            writer.leave(readers.splice(readers.indexOf(reader), 1)[0].cursor);
          } else if (action === 'read' && reader) {
            for (const end = Math.min(written, reader.read + n); reader.read < end; reader.read++) {
              expect(lane[(origin + reader.read) & 7]).toBe(reader.read + 1000);
            }
            reader.end.release((origin + reader.read) | 0, ring.origin);
          } else if (action === 'write') {
            for (let k = 0; k <= n; k++) {
              const room = readers.every(({ read }) => written - read < shape.rows);
              expect(writer.hasRow()).toBe(room);
              if (!room) break;
              lane[writer.index] = 1000 + written++;
              writer.advance(1);
            }
          }
        }
      },
    ),
    { seed: 2 },
  );
});
