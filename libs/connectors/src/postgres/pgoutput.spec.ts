import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { PgoutputDecoder } from './pgoutput.js';

const int = (bytes: number, value: number) => Buffer.from(value.toString(16).padStart(bytes * 2, '0'), 'hex');
const join = (...parts: (string | Buffer)[]) => Buffer.concat(parts.map((part) => Buffer.from(part)));
const text = (value: string) => join('t', int(4, Buffer.byteLength(value)), value);
const column = (name: string) => join(int(1, 0), `${name}\0`, int(4, 25), int(4, 0xffffffff));
const relation = (id: number) =>
  join('R', int(4, id), 'public\0items\0d', int(2, 2), column('id'), column('é'));
const ID = 0xf0000001;

const MESSAGES: [Buffer, unknown[]][] = [
  [join('B', int(8, 1), int(8, 2), int(4, 0xfffffff0)), ['begin', 0xfffffff0]],
  [join('I', int(4, ID), 'N', int(2, 2), text('1'), text('naïve')), ['insert', ['1', 'naïve']]],
  [join('U', int(4, ID), 'N', int(2, 2), text(''), 'u'), ['update', ['', undefined], undefined]],
  [
    join('U', int(4, ID), 'K', int(2, 2), text('1'), 'nN', int(2, 2), text('2'), 'n'),
    ['update', ['2', null], ['1', null]],
  ],
  [join('D', int(4, ID), 'O', int(2, 2), text('2'), text('x')), ['delete', ['2', 'x']]],
  [join('T', int(4, 2), int(1, 0), int(4, 7), int(4, ID)), ['truncate']],
  [join('C', int(1, 0), int(8, 1), int(8, 2 ** 40), int(8, 3)), ['commit', 2n ** 40n]],
];

/** Decodes a message that lies amid other bytes, as it does in a read of the socket. */
function decode(message: Buffer) {
  const heard: unknown[][] = [];
  const decoder = new PgoutputDecoder({
    relation: ({ id, columns }) => (id === ID ? { wanted: columns.map(() => true) } : undefined),
    begin: (xid) => heard.push(['begin', xid]),
    commit: (end) => heard.push(['commit', end]),
    insert: (_, cells) => heard.push(['insert', cells]),
    update: (_, cells, old) => heard.push(['update', cells, old]),
    delete: (_, old) => heard.push(['delete', old]),
    truncate: () => heard.push(['truncate']),
  });
  for (const each of [relation(ID), relation(7), message])
    decoder.decode(join('ab', each, Buffer.alloc(40)), 2, 2 + each.length);
  return heard;
}

test('each kind of message is read', () => {
  for (const [message, said] of MESSAGES) expect(decode(message)).toEqual([said]);
});

test('types, origins and the changes of other tables are passed over', () => {
  for (const message of [
    join('Y', int(4, 1), 'a\0b\0'),
    join('O', int(8, 1), 'a\0'),
    join('I', int(4, 7), 'N', int(2, 2), 'nn'),
  ])
    expect(decode(message)).toEqual([]);
});

test('a message that is cut short anywhere, or runs on, is refused', () => {
  for (const message of [relation(ID), ...MESSAGES.map(([each]) => each)]) {
    for (let length = 0; length < message.length; length++)
      expect(() => decode(message.subarray(0, length))).toThrow('it ends early');
    expect(() => decode(join(message, 'xy'))).toThrow('2 bytes too many');
  }
});

test.each([
  ['message "Z": it is of no known kind', join('Z')],
  ['relation 9 has not been described', join('I', int(4, 9))],
  ['a row marked "K"', join('I', int(4, ID), 'K')],
  ['a row marked "N"', join('D', int(4, ID), 'N')],
  ['3 columns, and its relation 2', join('I', int(4, ID), 'N', int(2, 3), 'nnn')],
  ['a value marked 0x00', join('I', int(4, ID), 'N', int(2, 2), 'n\0')],
])('a malformed message says so: %s', (reason, message) => {
  expect(() => decode(message)).toThrow(reason);
});

test('a message with any byte changed is read or refused, and nothing else', () => {
  const messages = fc.constantFrom(relation(ID), ...MESSAGES.map(([each]) => each));
  fc.assert(
    fc.property(messages, fc.nat(), fc.nat(255), (message, at, byte) => {
      const changed = Buffer.from(message);
      changed[at % changed.length] = byte;
      try {
        return decode(changed).length <= 2;
      } catch (error) {
        return (error as { code?: string }).code === 'POSTGRES_FAILED';
      }
    }),
    { numRuns: 2000 },
  );
});
