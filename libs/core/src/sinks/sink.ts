import type { RecordBatch, Schema } from 'apache-arrow';
import {
  accepting,
  Batch,
  checkColumns,
  integer,
  parseOptions,
  RingsideError,
  suggest,
  tagOf,
  topicName,
  type Column,
} from '../../../data/src/index.js';
import {
  ChannelSubscriber,
  SUBSCRIBE_RULES,
  type Channel,
  type Cursor,
  type Item,
  type SubscriberSetup,
} from '../../../delivery/src/index.js';
import type { Dispatcher } from '../../../threads/src/index.js';
import type { Catalog } from '../catalog.js';
import { columnMismatch } from '../column-check.js';
import { TOPIC_RULES } from '../settings.js';
import type { Subscriptions } from '../subscriptions.js';
import type { Sink, SinkOptions } from './api.js';
import { SinkEntry } from './sink-entry.js';

const { from, where, params, backpressure, batch, name, signal, onError, onComplete } = SUBSCRIBE_RULES;
const READER_RULES = { from, where, params, backpressure, batch, name, signal, onError, onComplete };
const SINK_RULES = {
  columns: accepting<NonNullable<SinkOptions['columns']>>(
    'a list of names, or an object of their types',
    (value) => Array.isArray(value) || tagOf(value) === 'Object',
  ),
  bufferSize: integer(1),
  waitStrategy: TOPIC_RULES.waitStrategy,
};

export interface SinkServices {
  readonly catalog: Catalog;
  readonly subscriptions: Subscriptions;
  readonly dispatcher: Dispatcher;
}

class ArrowReader extends ChannelSubscriber {
  constructor(
    setup: SubscriberSetup,
    private readonly toArrow: (batch: Batch) => RecordBatch,
  ) {
    super(setup);
  }

  override disconnect({ allowance }: Cursor): void {
    this.abort('SINK_FULL', `Its buffer of ${allowance} changes was full, and it was disconnected`);
  }

  protected override take(): Item | undefined {
    const taken = super.take();
    return taken && (this.toArrow(taken as Batch) as unknown as Item);
  }
}

function select(
  { topic: { schema } }: SinkEntry,
  wanted: SinkOptions['columns'],
  owner: string,
): readonly Column[] {
  if (!wanted) return schema.columns;
  const refuse = (reason: string): never => {
    throw new RingsideError('SCHEMA_MISMATCH', `${owner}: ${reason}`, { topic: schema.name });
  };
  const declared = Array.isArray(wanted)
    ? wanted.map((each) => ({ name: String(each) }))
    : checkColumns(wanted, refuse);
  if (declared.length === 0) refuse('option "columns" is empty.');
  return declared.map((column, n) => {
    const reason = columnMismatch(schema.spec, column);
    if (declared.findIndex((other) => other.name === column.name) < n)
      refuse(`column "${column.name}" is listed twice.`);
    return reason ? refuse(reason) : (schema.column(column.name) as Column);
  });
}

export function openSink(
  reference: unknown,
  given: unknown,
  { catalog, subscriptions, dispatcher }: SinkServices,
): Sink {
  const sought = topicName(reference, 'sink()');
  const owner = `sink("${sought}")`;
  const entry = catalog.get(sought);
  if (!(entry instanceof SinkEntry)) {
    const hint = entry
      ? `It is a ${entry.kind}: make a sink with CREATE SINK ${sought}_output FROM ${sought}.`
      : suggest(
          sought,
          catalog.sinks.map((sink) => sink.name),
        );
    throw new RingsideError('SINK_NOT_FOUND', `${owner}: there is no such sink. ${hint}`, { topic: sought });
  }
  const { columns: wanted, bufferSize, waitStrategy } = parseOptions(owner, given, SINK_RULES);
  const { topic, input } = entry;
  const columns = select(entry, wanted, owner);
  let typeColumn = topic.schema.keyed ? '_change' : undefined;
  while (typeColumn && topic.schema.column(typeColumn)) typeColumn = `_${typeColumn}`;
  const toArrow = (changes: Batch): RecordBatch => Batch.arrowOf(changes, columns, typeColumn);
  const schema: Schema = toArrow(new Batch(topic.feed.batches, [], 0, 0)).schema;

  function subscribe(options?: unknown): Channel<RecordBatch> {
    if (entry?.dropped || subscriptions.closed) {
      const reason = entry?.dropped ? 'it has been dropped' : 'the app has closed';
      throw new RingsideError('SINK_CLOSED', `${owner}: ${reason}.`, { topic: sought });
    }
    const call = `${owner}.subscribe()`;
    parseOptions(call, options, READER_RULES);
    const own = options as { batch?: unknown } | undefined;
    const plan = subscriptions.planFor(
      call,
      sought,
      { ...own, batch: own?.batch || true, bufferSize },
      'channel',
    );
    const retune = (wants: boolean): void => {
      if (wants && waitStrategy) input.preferences.set(plan, waitStrategy);
      else input.preferences.delete(plan);
      if (waitStrategy) dispatcher.retune();
    };
    const reader = subscriptions.channel(
      plan,
      { onGone: () => retune(false) },
      (setup) => new ArrowReader(setup, toArrow),
    );
    retune(reader.state !== 'cancelled');
    return reader as unknown as Channel<RecordBatch>;
  }

  return {
    name: sought,
    sourceView: input.name,
    schema,
    get mode() {
      return entry.mode;
    },
    get subscriberCount() {
      return entry.subscribers;
    },
    subscribe,
  };
}
