import { describe, expect, it } from '@jest/globals';
import fc from 'fast-check';
import {
  campaign,
  FUZZ_TIMEOUT,
  mutatedBytes,
  mutatedText,
  unlessRefused,
} from '../../../../test/fuzzing.js';
import { toBytes } from '../../../core/src/replicating.js';
import { Schema, Stager } from '../../../data/src/index.js';
import { RowCodec } from './arrow-rows.js';
import { decodeHeader, decodeRows, encodeCommits } from './commits.js';
import { decodeBookmarks, encodeBookmarks } from './group-record.js';
import { decodeManifest, encodeManifest } from './manifest.js';
import { decodeOffset, encodeOffset } from './offset-record.js';
import { decodePlace } from './place.js';

const COLUMNS = { id: 'int', on: 'boolean?', big: 'bigint', at: 'double?', text: 'text?', raw: 'bytes' };
const schema = new Schema({
  kind: 'source',
  name: 't',
  columns: Object.entries(COLUMNS).map(([name, type]) => ({ name, type })),
  visible: 6,
  key: [0],
});
const codec = new RowCodec(schema);
const runOf = (count, text = 'né') =>
  new Stager(schema).rows(
    Array.from({ length: count }, (_, id) => ({
      id,
      big: 1n,
      raw: Uint8Array.of(id),
      ...(id % 2 && { on: true, at: 0.5, text }),
    })),
  );
const damaged = (what) =>
  expect.objectContaining({ code: 'UNKNOWN_FORMAT', message: expect.stringMatching(what) });

describe('stored rows', () => {
  const seeds = [runOf(2), runOf(30), runOf(3, '\ud800')].map((run) => Uint8Array.from(codec.encode([run])));
  /** Most edits that shift bytes are refused at the first length, so these keep every byte in its place. */
  const overwritten = fc
    .tuple(
      fc.constantFrom(...seeds),
      fc.array(
        fc.tuple(fc.noBias(fc.nat(0xffff)), fc.oneof(fc.integer({ min: -9, max: 64 }), fc.integer())),
        { minLength: 1, maxLength: 3 },
      ),
    )
    .map(([seed, words]) => {
      const copy = new Int32Array(seed.slice().buffer);
      for (const [at, word] of words) copy[at % copy.length] = word;
      return new Uint8Array(copy.buffer);
    });

  it(
    'are read or refused, in proportion to their bytes and without a look outside them',
    () => {
      fc.assert(
        fc.property(
          fc.oneof(
            { weight: 6, arbitrary: overwritten },
            { weight: 3, arbitrary: mutatedBytes(seeds) },
            fc.uint8Array(),
          ),
          (bytes) => {
            const [rows, again] = [0, 255].map((neighbour) => {
              const around = Buffer.alloc(bytes.length + 66, neighbour);
              around.set(bytes, 33);
              return unlessRefused(() => codec.decode(around.subarray(33, -33)));
            });
            expect(rows?.chunk.join()).toBe(again?.chunk.join());
            if (!rows) return;
            expect(rows.end).toBeLessThan(bytes.length);
            expect(codec.decode(codec.encode([rows])).end).toBe(rows.end);
          },
        ),
        campaign(600),
      );
    },
    FUZZ_TIMEOUT,
  );
});

describe('an entry of commits', () => {
  const [a, b] = ['a', 'b'].map((name) => ({ name, codec }));
  const { header, body } = encodeCommits(
    [
      {
        parts: [a, b].map((target) => ({ target, runs: [runOf(2)] })),
        remarks: { loaded: ['a'], replaced: ['b'] },
      },
      {
        parts: [
          { target: a, runs: [runOf(3)] },
          { target: b, runs: [], watermark: 5 },
        ],
        remarks: { metadata: 'm' },
      },
    ],
    () => 'life',
    { input: 7, readings: [['a', { life: 'life', build: 'b' }]] },
  );
  function read(text) {
    const decoded = decodeHeader(text, body.length);
    return { ...decoded, tables: decodeRows(decoded, body, () => codec) };
  }

  it('gives each topic its rows', () => expect(read(header).tables.map(({ end }) => end)).toEqual([5, 2]));

  it(
    'is refused, or has parts that take exactly the rows of its body',
    () => {
      fc.assert(
        fc.property(mutatedText([header]), (text) => {
          const entry = unlessRefused(() => read(text));
          if (!entry) return;
          const taken = entry.topics.map(() => 0);
          for (const { parts, loaded = [], replaced = [] } of entry.commits) {
            expect([loaded, replaced].every(Array.isArray)).toBe(true);
            for (const { topic, rows = 0 } of parts) taken[topic] += rows;
          }
          expect(taken).toEqual([5, 2]);
          for (const [, reading] of entry.readings ?? []) expect(reading.life).toEqual(expect.any(String));
        }),
        campaign(1000),
      );
    },
    FUZZ_TIMEOUT,
  );

  it.each([
    ['"rows":3', '"rows":4'],
    ['"rows":3', '"rows":2'],
    ['"rows":3', '"rows":"3"'],
    ['"topic":1,"watermark"', '"topic":2,"watermark"'],
    ['"watermark":5', '"watermark":"5"'],
    ['"bytes":', '"bytes":1'],
    ['"parts"', '"part"'],
    ['"v":1', '"v":{"toString":1}'],
    ['}', ''],
  ])('is refused if %s has become %s', (from, to) => {
    expect(() => read(header.replace(from, to))).toThrow(damaged('commits .*damaged'));
  });
});

describe('what else Redis holds', () => {
  it(
    "is a group's position or is refused",
    () => {
      const froms = ['earliest', { time: 5 }, { topic: 't2', epoch: '83bc7970c52548', sequence: 97 }];
      const seed = encodeBookmarks(new Map(froms.map((from, n) => [`t${n}`, { stream: 's', id: 41, from }])));
      expect(decodeBookmarks(seed).size).toBe(3);
      fc.assert(
        fc.property(mutatedText([seed]), (text) => {
          const bookmarks = unlessRefused(() => decodeBookmarks(text));
          if (!bookmarks) return;
          for (const each of bookmarks.values())
            expect(each).toMatchObject({ stream: expect.any(String), id: expect.any(Number) });
          expect(decodeBookmarks(encodeBookmarks(bookmarks)).size).toBe(bookmarks.size);
        }),
        campaign(500),
      );
    },
    FUZZ_TIMEOUT,
  );

  it(
    "is a connector's offset or is refused",
    () => {
      fc.assert(
        fc.property(mutatedText([encodeOffset('mock:1:2 3', new Map([['orders', 'life']]))]), (text) => {
          const stored = unlessRefused(() => decodeOffset(text));
          if (stored)
            expect([stored.offset, ...stored.sources.flat()].every((each) => typeof each === 'string')).toBe(
              true,
            );
        }),
        campaign(500),
      );
    },
    FUZZ_TIMEOUT,
  );

  it(
    'is a manifest or is refused',
    () => {
      const source = { kind: 'source', life: 'l', secret: 's', digest: 'd', revision: 0, spec: schema.spec };
      const seed = encodeManifest({ topics: new Map([['t', source]]), merged: ['other'] });
      expect(decodeManifest(seed).topics.size).toBe(1);
      fc.assert(
        fc.property(mutatedBytes([seed]), (bytes) => {
          const manifest = unlessRefused(() => decodeManifest(bytes));
          if (!manifest) return;
          expect(Array.isArray(manifest.merged)).toBe(true);
          for (const { life, spec } of manifest.topics.values())
            expect([typeof life, Array.isArray(spec.columns)]).toEqual(['string', true]);
        }),
        campaign(500),
      );
    },
    FUZZ_TIMEOUT,
  );

  it('is called damaged if it has the right version and the wrong shape', () => {
    expect(() => decodeManifest(toBytes({ v: 1 }))).toThrow(damaged('a manifest .*damaged'));
    for (const header of ['{', 'null', '{"stream":"s"}'])
      expect(() => decodePlace(header)).toThrow(damaged('move .*damaged'));
    expect(() => decodeOffset('{"v":1}')).toThrow(damaged('offset .*damaged'));
    expect(() => decodeBookmarks('{"v":1,"topics":[["t",{"stream":"s","id":1,"from":"x"}]]}')).toThrow(
      damaged('position .*damaged'),
    );
  });
});
