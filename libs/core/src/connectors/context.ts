import {
  bytesOf,
  commitTooLarge,
  isThenable,
  MAX_COMMIT_BYTES,
  metadataText,
  parseOptions,
  preview,
  RingsideError,
  suggest,
  topicName,
  type Commit,
  type Note,
  type Part,
  type Rows,
  type Schema,
  type SourceDefinition,
  type Stager,
} from '../../../data/src/index.js';
import { FILTER_RULES } from '../../../delivery/src/index.js';
import type { Destination } from '../write/destination.js';
import type { Gate } from '../write/gate.js';
import { stageWatermark, type SourceWriter } from '../write/source-writer.js';
import type { ConnectorContext, Transaction } from './connector.js';

type Writing = Pick<
  ConnectorContext,
  'sources' | 'definitions' | 'transaction' | 'load' | 'ready' | 'matcher'
>;

export function definitionOf({ name, spec: { columns, watermark }, key }: Schema): SourceDefinition {
  const types = Object.fromEntries(
    columns.map((column) => [column.name, column.type]),
  ) as SourceDefinition['columns'];
  return {
    kind: 'source',
    name,
    columns: types,
    key: key.map((column) => column.name),
    ...(watermark && { watermark }),
  };
}

export function sourceAmong<S extends { readonly name: string }>(
  owner: string,
  sources: readonly S[],
  source: unknown,
): S {
  const name = topicName(source, owner);
  const found = sources.find((each) => each.name === name);
  if (found) return found;
  const hint = suggest(
    name,
    sources.map((each) => each.name),
  );
  throw new RingsideError('UNKNOWN_TOPIC', `${owner}: "${name}" is not one of its sources. ${hint}`, {
    topic: name,
  });
}

export async function compileMatcher(
  owner: string,
  stager: Stager,
  options: unknown,
): Promise<(row: object) => boolean> {
  const { where, params } = parseOptions(owner, options, FILTER_RULES);
  if (where === undefined || typeof where === 'function')
    throw new RingsideError(
      'INVALID_OPTION',
      `${owner}: option "where" must be a SQL condition or an object.`,
    );
  const { FilterCompiler, loadParser } = await import('../../../sql/src/index.js');
  await loadParser();
  const { program, args } = new FilterCompiler(stager.schema).compile(
    `${owner}, source "${stager.schema.name}"`,
    where,
    params,
  );
  return (row) => program.test(stager.row(row).chunk, 0, args);
}

/** The writing half of a connector's context, which is the same on every thread. */
export function connectorWrites(
  owner: string,
  sources: readonly SourceWriter[],
  onCommitted?: (commit: Commit<Destination>) => void,
): Writing {
  const gateOf = (source: unknown): Gate => sourceAmong(owner, sources, source).gate;

  async function submit(commit: Commit<Destination>, gates: readonly Gate[]): Promise<void> {
    for (const { gate, refusal } of sources) if (refusal && gates.includes(gate)) throw refusal();
    const steps = commit.parts.reduce((sum, part) => sum + (part.rows?.end ?? 1), 1);
    gates[0].destination.assertOpen(false);
    const { writer } = sources.find(({ gate }) => gate === gates[0]) as SourceWriter;
    const waiting = gates[0].submit(commit, gates, writer);
    if (waiting) await waiting;
    onCommitted?.(commit);
    await sources[0].paced(steps);
  }

  async function transaction(write: (transaction: Transaction) => unknown, offset?: string): Promise<void> {
    if (offset !== undefined && typeof offset !== 'string') {
      throw new RingsideError(
        'INVALID_OPTION',
        `${owner}: a transaction's offset is a string, not ${preview(offset)}.`,
      );
    }
    let parts: Part<Destination>[] = [];
    const replaced = new Set<string>();
    const gates = new Set<Gate>();
    let open = true;
    let bytes = 0;
    let maxBytes = MAX_COMMIT_BYTES;
    let metadata: string | undefined;
    const assertOpen = (): void => {
      if (!open)
        throw new RingsideError('CLOSED', `${owner}: the transaction has ended. Write inside its function.`);
    };
    const add = (source: unknown, adds: boolean, stage: (topic: Destination) => Rows | number): void => {
      assertOpen();
      const gate = gateOf(source);
      const topic = gate.destination;
      const staged = stage(topic);
      topic.assertOpen(adds);
      const size = typeof staged === 'number' ? 0 : staged.bytes;
      if (bytes + size > maxBytes) throw commitTooLarge(gate.name);
      bytes += size;
      gates.add(gate);
      if (typeof staged === 'number') parts.push({ topic, watermark: staged });
      else if (staged.end > 0) parts.push({ topic, rows: staged });
    };
    try {
      const result = write({
        push: (source, rows) => add(source, true, ({ stager }) => stager.rows(rows)),
        delete: (source, keys) => add(source, false, ({ stager }) => stager.keys(keys)),
        advanceWatermark: (source, time) => add(source, false, ({ stager }) => stageWatermark(stager, time)),
        clear: (source) =>
          add(source, false, (destination) => {
            const { name } = destination.stager.schema;
            // This refuses an append-only source.
            destination.stager.keys([]);
            parts = parts.filter(({ topic, rows }) => topic !== destination || !rows);
            bytes = bytesOf({ parts });
            // A whole table may have to be replaced at once, and its own bound holds for that.
            if (!replaced.has(name)) maxBytes += destination.settings.maxStateBytes;
            replaced.add(name);
            // A watermark that moves nothing gives the source a part in the commit.
            return -Infinity;
          }),
        setMetadata: (given) => {
          assertOpen();
          ({ metadata } = parseOptions(owner, { metadata: given }, { metadata: metadataText }));
        },
      });
      // Awaiting only a promise keeps a plain function's transaction in order with the writes around it.
      if (isThenable(result)) await result;
    } finally {
      open = false;
    }
    if (parts.length === 0 && offset === undefined) return;
    let written: number | undefined;
    for (const writer of sources) if (gates.has(writer.gate)) written = writer.sample() ?? written;
    const note: Note | undefined =
      replaced.size > 0 || (offset ?? metadata ?? written) !== undefined
        ? { offset, metadata, written, replaced: replaced.size > 0 ? [...replaced] : undefined }
        : undefined;
    // An offset vouches for all that the connector wrote before it, so it waits its turn at every source.
    await submit({ parts, note }, offset === undefined ? [...gates] : sources.map((writer) => writer.gate));
  }

  async function load(source: unknown, input: unknown): Promise<void> {
    const gate = gateOf(source);
    const topic = gate.destination;
    const rows = topic.stager.rows(input);
    topic.assertOpen(true);
    if (rows.end > 0) await submit({ parts: [{ topic, rows }], silent: true }, [gate]);
  }

  const matcher: Writing['matcher'] = async (source, filter) =>
    compileMatcher(owner, gateOf(source).destination.stager, filter);
  const gates = sources.map(({ gate }) => gate);
  const ready = (): Promise<void> => submit({ parts: [], note: { ready: true } }, gates);
  const definitions = gates.map(({ destination }) => definitionOf(destination.stager.schema));
  return { sources, definitions, transaction, load, ready, matcher };
}
