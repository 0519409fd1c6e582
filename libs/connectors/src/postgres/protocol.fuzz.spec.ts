import { Duplex } from 'node:stream';
import { describe, expect, it } from '@jest/globals';
import fc from 'fast-check';
import {
  assertClearError,
  campaign,
  FUZZ_TIMEOUT,
  mutatedBytes,
  unlessRefused,
} from '../../../../test/fuzzing.js';
import { PgoutputDecoder } from './pgoutput.js';
import { ReplicationStream } from './replication.js';

const int = (bytes, value) => Buffer.from(value.toString(16).padStart(bytes * 2, '0'), 'hex');
const join = (...parts) => Buffer.concat(parts.map((part) => Buffer.from(part)));
const cell = (value) =>
  value === null ? 'n' : value === undefined ? 'u' : join('t', int(4, Buffer.byteLength(value)), value);
const tuple = (cells) => join(int(2, cells.length), ...cells.map(cell));
const column = (name) => join(int(1, 0), `${name}\0`, int(4, 25), int(4, 0xffffffff));
const RELATION = join('R', int(4, 1), 'public\0items\0d', int(2, 2), column('id'), column('é'));
const MESSAGES = [
  RELATION,
  join('B', int(8, 1), int(8, 2), int(4, 3)),
  join('I', int(4, 1), 'N', tuple(['1', 'naïve'])),
  join('I', int(4, 1), 'N', tuple([null, null])),
  join('U', int(4, 1), 'K', tuple(['1', null]), 'N', tuple(['2', undefined])),
  join('D', int(4, 1), 'O', tuple(['2', 'x'.repeat(70)])),
  join('T', int(4, 2), int(1, 0), int(4, 1), int(4, 1)),
  join('C', int(1, 0), int(8, 1), int(8, 2), int(8, 3)),
];

describe('the pgoutput decoder', () => {
  /** What it says of a message that lies between bytes of this value. */
  function decode(message, neighbour = 0) {
    const heard = [];
    const hear =
      (kind) =>
      (...said) =>
        void heard.push([kind, ...said.filter((each) => !each?.wanted)]);
    const decoder = new PgoutputDecoder({
      ...Object.fromEntries(
        ['begin', 'commit', 'insert', 'update', 'delete', 'truncate'].map((kind) => [kind, hear(kind)]),
      ),
      relation: (relation) => (hear('relation')(relation), { wanted: relation.columns.map(() => true) }),
    });
    const padding = Buffer.alloc(300, neighbour);
    for (const each of [RELATION, message])
      decoder.decode(join(padding, each, padding), 300, 300 + each.length);
    return heard.slice(1);
  }

  it(
    'gives back any cells',
    () => {
      const text = fc.string({ unit: fc.constantFrom(...'aé\0😀\ufeff'), maxLength: 80, size: 'max' });
      const cells = fc.array(fc.oneof(text, fc.constantFrom(null, undefined)), {
        minLength: 2,
        maxLength: 2,
      });
      fc.assert(
        fc.property(cells, cells, (old, now) => {
          expect(decode(join('U', int(4, 1), 'O', tuple(old), 'N', tuple(now)))).toEqual([
            ['update', now, old],
          ]);
        }),
        campaign(200),
      );
    },
    FUZZ_TIMEOUT,
  );

  it(
    'reads or refuses any bytes, and looks at none outside the message',
    () => {
      fc.assert(
        fc.property(
          fc.oneof({ weight: 9, arbitrary: mutatedBytes(MESSAGES) }, fc.uint8Array()),
          (message) => {
            const [heard, again] = [0, 0x6e].map((neighbour) =>
              unlessRefused(() => decode(message, neighbour)),
            );
            expect(heard).toEqual(again);
            if (heard?.[0]?.[0] === 'insert') expect(heard[0][1]).not.toContain(undefined);
          },
        ),
        campaign(1000),
      );
    },
    FUZZ_TIMEOUT,
  );

  it('refuses an insert that leaves a value out', () => {
    expect(() => decode(join('I', int(4, 1), 'N', tuple(['1', undefined])))).toThrow('a value marked "u"');
  });
});

describe('a replication stream', () => {
  const frame = (type, ...body) => join(type, int(4, join(...body).length + 4), ...body);
  const data = (message) => frame('d', 'w', Buffer.alloc(24), message);
  const keepalive = (position) => frame('d', 'k', int(8, position), int(8, 0), int(1, 1));
  const NOTICE = frame('N', 'SNOTICE\0Mhello\0\0');
  const START = frame('W', int(1, 0), int(2, 0));

  /** Serves these bytes in reads of the given sizes, and hangs up. */
  async function follow(bytes, sizes = [Infinity]) {
    const socket = new Duplex({ read() {}, write: (_chunk, _encoding, done) => done() });
    const settings = { owner: 'postgresSource(items)', connection: {} };
    const stream = new ReplicationStream(
      { socket },
      settings,
      { name: 's', position: '0/0', timeout: 60_000 },
      [],
    );
    for (let at = 0, n = 0; at < bytes.length; n++)
      socket.push(bytes.subarray(at, (at += sizes[n % sizes.length])));
    socket.on('end', () => socket.destroy()).push(null);
    const places = [];
    try {
      for (;;) {
        if (stream.next()) places.push([stream.bytes, stream.start, stream.end]);
        else await stream.more();
      }
    } catch (error) {
      for (const [{ length }, start, end] of places) expect(start < end && end <= length).toBe(true);
      const messages = places.map(([read, start, end]) => read.toString('hex', start, end));
      return { messages, done: stream.done, error };
    } finally {
      stream.close();
    }
  }
  const sizes = fc.array(fc.integer({ min: 1, max: 120 }), { minLength: 1 });

  it(
    'gives the same messages however the reads fall, up to where it is cut',
    async () => {
      const frames = [START, NOTICE, ...MESSAGES.map(data), keepalive(9)];
      const whole = join(...frames);
      const ends = MESSAGES.map((_, n) => join(...frames.slice(0, n + 3)).length);
      await fc.assert(
        fc.asyncProperty(sizes, fc.nat(whole.length + 50), async (sizes, cut) => {
          const { messages, done, error } = await follow(whole.subarray(0, cut), sizes);
          expect(messages).toEqual(
            MESSAGES.filter((_, n) => ends[n] <= cut).map((each) => each.toString('hex')),
          );
          expect([done, error.details.reason]).toEqual([cut < whole.length ? 0n : 9n, 'unreachable']);
        }),
        campaign(100),
      );
    },
    FUZZ_TIMEOUT,
  );

  it(
    'ends any bytes with a clear error, the same however the reads fall',
    async () => {
      const seeds = [
        join(START, data(MESSAGES[1]), keepalive(9), data(MESSAGES[2])),
        join(keepalive(9), NOTICE, frame('E', 'SERROR\0C57P01\0Mgoing\0\0')),
        join(data('B'), frame('c')),
      ];
      // Frames whose lengths are true of their bodies, so that the stream gets past the first.
      const body = mutatedBytes([data('B'), keepalive(9)].map((each) => each.subarray(5)));
      const framed = fc
        .array(fc.tuple(fc.constantFrom(...'dddEN'), body), { maxLength: 3 })
        .map((frames) => join(...frames.map((each) => frame(...each))));
      await fc.assert(
        fc.asyncProperty(
          fc.oneof(mutatedBytes(seeds), framed, fc.uint8Array()),
          sizes,
          async (bytes, sizes) => {
            const [whole, split] = [
              await follow(Buffer.from(bytes)),
              await follow(Buffer.from(bytes), sizes),
            ];
            assertClearError(whole.error);
            expect(split).toEqual(whole);
          },
        ),
        campaign(300),
      );
    },
    FUZZ_TIMEOUT,
  );

  it.each([
    ['a length of 0', join('d', int(4, 0), 'k', Buffer.alloc(40))],
    ['a length of 4294967295', join('d', int(4, 0xffffffff), 'w')],
    ['of no known kind', frame('?', 'abc')],
    ['of no known kind', frame('d', 'x', Buffer.alloc(40))],
    ['ends early', join(frame('d'), data('C'))],
    ['ends early', frame('d', 'k', 'abc')],
    ['ends early', join(data(''), frame('C'))],
  ])('refuses a malformed frame: %s', async (reason, bytes) => {
    const { messages, error } = await follow(bytes);
    expect([messages, error.code, error.message]).toEqual([
      [],
      'POSTGRES_FAILED',
      expect.stringContaining(reason),
    ]);
  });
});
