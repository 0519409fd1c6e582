import {
  bytesOf,
  commitTooLarge,
  MAX_COMMIT_BYTES,
  preview,
  RingsideError,
  suggest,
  topicName,
  type Commit,
  type Part,
  type Rows,
} from '../../../data/src/index.js';
import type { Destination } from '../write/destination.js';
import type { Gate } from '../write/gate.js';
import { stageWatermark, type SourceWriter } from '../write/source-writer.js';
import type { ConnectorContext, Transaction } from './connector.js';

type Writing = Pick<ConnectorContext, 'sources' | 'transaction' | 'load'>;

/** The writing half of a connector's context, which is the same on every thread. */
export function connectorWrites(
  owner: string,
  sources: readonly SourceWriter[],
  onCommitted?: (offset: string) => void,
): Writing {
  function gateOf(source: unknown): Gate {
    const name = topicName(source, owner);
    const found = sources.find((writer) => writer.name === name);
    if (found) return found.gate;
    const hint = suggest(
      name,
      sources.map((writer) => writer.name),
    );
    throw new RingsideError('UNKNOWN_TOPIC', `${owner}: "${name}" is not one of its sources. ${hint}`, {
      topic: name,
    });
  }

  async function submit(commit: Commit<Destination>, gates: readonly Gate[]): Promise<void> {
    if (bytesOf(commit) > MAX_COMMIT_BYTES) throw commitTooLarge(gates[0].name);
    const steps = commit.parts.reduce((sum, part) => sum + (part.rows?.end ?? 1), 1);
    gates[0].destination.assertOpen(false);
    const { writer } = sources.find(({ gate }) => gate === gates[0]) as SourceWriter;
    const waiting = gates[0].submit(commit, gates, writer);
    if (waiting) await waiting;
    if (commit.offset !== undefined) onCommitted?.(commit.offset);
    await sources[0].paced(steps);
  }

  async function transaction(write: (transaction: Transaction) => unknown, offset?: string): Promise<void> {
    if (offset !== undefined && typeof offset !== 'string') {
      throw new RingsideError(
        'INVALID_OPTION',
        `${owner}: a transaction's offset is a string, not ${preview(offset)}.`,
      );
    }
    const parts: Part<Destination>[] = [];
    const gates = new Set<Gate>();
    let open = true;
    const add = (source: unknown, adds: boolean, stage: (topic: Destination) => Rows | number): void => {
      if (!open)
        throw new RingsideError('CLOSED', `${owner}: the transaction has ended. Write inside its function.`);
      const gate = gateOf(source);
      const topic = gate.destination;
      const staged = stage(topic);
      topic.assertOpen(adds);
      gates.add(gate);
      if (typeof staged === 'number') parts.push({ topic, watermark: staged });
      else if (staged.end > 0) parts.push({ topic, rows: staged });
    };
    try {
      const result = write({
        push: (source, rows) => add(source, true, ({ stager }) => stager.rows(rows)),
        delete: (source, keys) => add(source, false, ({ stager }) => stager.keys(keys)),
        advanceWatermark: (source, time) => add(source, false, ({ stager }) => stageWatermark(stager, time)),
      });
      // Awaiting only a promise keeps a plain function's transaction in order with the writes around it.
      if (typeof (result as Partial<Promise<unknown>> | undefined)?.then === 'function') await result;
    } finally {
      open = false;
    }
    if (parts.length === 0 && offset === undefined) return;
    // An offset vouches for all that the connector wrote before it, so it waits its turn at every source.
    await submit({ parts, offset }, offset === undefined ? [...gates] : sources.map((writer) => writer.gate));
  }

  async function load(source: unknown, input: unknown): Promise<void> {
    const gate = gateOf(source);
    const topic = gate.destination;
    const rows = topic.stager.rows(input);
    topic.assertOpen(true);
    if (rows.end > 0) await submit({ parts: [{ topic, rows }], silent: true }, [gate]);
  }

  return { sources, transaction, load };
}
