import {
  WIRE_VERSION,
  type ArrayChange,
  type Subscribed,
  type WireType,
} from '../../../client/src/protocol.js';
import { rowReader } from '../../../client/src/values.js';
import type { BootstrapContext } from '../../../core/src/public.js';
import { defineSource, toError, type Columns, type SourceDefinition } from '../../../data/src/index.js';
import { badOption } from '../../../core/src/connectors/feeder-options.js';
import { schemaOf } from '../source-schema.js';
import { answersTo, remoteFailure, type Gateway } from './gateway-socket.js';

export interface Remote extends Gateway {
  readonly topicOf: (source: string) => string;
  readonly credentials: unknown;
  readonly where: object | undefined;
  readonly key: readonly string[] | undefined;
}

/** The other types that hold every value of a type. */
const WIDER: { readonly [T in WireType]?: readonly string[] } = {
  smallint: ['int', 'bigint', 'numeric', 'real', 'double'],
  int: ['bigint', 'numeric', 'double'],
  bigint: ['numeric'],
  real: ['double'],
  uuid: ['text'],
  date: ['timestamp'],
};

async function subscribeMessage(remote: Remote, topic: string, history?: number): Promise<string> {
  const { credentials: given, where } = remote;
  try {
    const credentials: unknown = typeof given === 'function' ? await (given as () => unknown)() : given;
    return JSON.stringify({ v: WIRE_VERSION, id: 1, topic, credentials, where, history, format: 'arrays' });
  } catch (error) {
    throw remoteFailure(remote, `was not asked, since \`credentials\` failed: ${toError(error).message}`);
  }
}

function refusal(remote: Remote, topic: string, { code, message }: { code: string; message: string }): Error {
  return remoteFailure(remote, `refused topic "${topic}" with ${code}: ${message}`, {
    topic,
    remoteCode: code,
  });
}

/** Reads the columns that the source declares, and leaves out the others. */
function projection(
  remote: Remote,
  definition: SourceDefinition,
  { topic, columns }: Subscribed,
): (change: ArrayChange) => object {
  const schema = schemaOf(definition);
  const kept = columns.filter(({ name }) => schema.column(name));
  const mismatch = (reason: string): Error => remoteFailure(remote, reason, { topic, restart: 'no' });
  if (kept.length === 0)
    throw mismatch(`sends none of the columns of source "${schema.name}" in topic "${topic}".`);
  for (const { name, type } of kept) {
    const own = schema.column(name)?.type.name as string;
    if (own !== type && !WIDER[type]?.includes(own))
      throw mismatch(
        `has column "${name}" of topic "${topic}" as ${type}, and source "${schema.name}" has it as ${own}.`,
      );
  }
  const read = rowReader(columns);
  if (kept.length === columns.length) return read;
  return (change) => {
    const row = read(change);
    return Object.fromEntries(kept.map(({ name }) => [name, row[name]]));
  };
}

export async function loadSnapshot(
  remote: Remote,
  definition: SourceDefinition,
  { load, signal }: BootstrapContext,
): Promise<void> {
  const topic = remote.topicOf(definition.name);
  const spoiled = (what: string): Error =>
    remoteFailure(remote, `${what} the snapshot of topic "${topic}".`, { topic });
  let read: ((change: ArrayChange) => object) | undefined;
  let hasRows = false;
  for await (const message of answersTo(remote, () => subscribeMessage(remote, topic), signal)) {
    if (message.type === 'error') throw refusal(remote, topic, message);
    if (message.type === 'subscribed') read = projection(remote, definition, message);
    if (message.type === 'reset' && hasRows) throw spoiled('started again in the middle of');
    if (message.type === 'lagged') throw spoiled(`left ${message.missed} rows out of`);
    if (message.type !== 'changes' && message.type !== 'ready') continue;
    if (!read) throw spoiled('did not give the columns of');
    if (message.type === 'ready') return;
    const changes = (message.changes ?? []) as readonly ArrayChange[];
    if (changes.some(([type]) => type === 'd')) throw spoiled('took a row back in the middle of');
    hasRows ||= changes.length > 0;
    await load(definition.name, changes.map(read));
  }
}

/** The wire says whether a topic has a key, but not which columns it is made of. */
export async function describeSource(remote: Remote, name: string): Promise<SourceDefinition> {
  const topic = remote.topicOf(name);
  for await (const message of answersTo(remote, () => subscribeMessage(remote, topic, 0))) {
    if (message.type === 'error') throw refusal(remote, topic, message);
    if (message.type !== 'subscribed') continue;
    const { key } = remote;
    if (message.keyed && !key) {
      const reason = `is needed, or a definition of source "${name}": topic "${topic}" is keyed, and a gateway does not say by which columns.`;
      throw badOption(remote.owner, 'key', reason);
    }
    // A view may call a column nullable that is never NULL, and a key column must not be.
    const columns = message.columns.map(({ name, type, nullable }) => [
      name,
      nullable && !key?.includes(name) ? `${type}?` : type,
    ]);
    return defineSource(name, { columns: Object.fromEntries(columns) as Columns, key });
  }
  throw remoteFailure(remote, `did not describe topic "${topic}".`);
}
