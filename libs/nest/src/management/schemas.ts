/** A schema of OpenAPI 3.0. There are no references, so that it can be copied into an app's own document. */
export type Schema = Readonly<Record<string, unknown>>;

export const text: Schema = { type: 'string' };
const count: Schema = { type: 'integer', minimum: 0 };
const flag: Schema = { type: 'boolean' };
const oneOf = (...values: string[]): Schema => ({ type: 'string', enum: values });
export const listOf = (items: Schema): Schema => ({ type: 'array', items });

function object(
  required: Record<string, Schema>,
  optional: Record<string, Schema> = {},
  others?: string,
): Schema {
  const names = Object.keys(required);
  return {
    type: 'object',
    properties: { ...required, ...optional },
    ...(names.length > 0 && { required: names }),
    ...(others && { additionalProperties: { description: others } }),
  };
}

const state = oneOf('starting', 'running', 'stopping', 'stopped', 'error');
const mode = oneOf('spsc', 'broadcast');
const error = object({ message: text }, { code: text });

export const STATUS_OF = {
  source: object(
    { name: text, state, mode },
    {
      error,
      stalledBy: text,
      bootstrap: object({ phase: oneOf('started', 'completed', 'failed'), rows: count }),
    },
  ),
  view: object(
    { name: text, state, mode, incomplete: flag },
    { error, stalledBy: text, thread: { oneOf: [count, oneOf('inline')] } },
  ),
  reaction: object(
    { name: text, state, topics: listOf(text), restarts: count, subscription: count },
    { error },
  ),
};

const cluster = object(
  {
    state,
    replica: text,
    leases: listOf(text),
    superseded: listOf(text),
    streams: listOf(object({ name: text, bytes: count, lag: count }, { stalledBy: text })),
  },
  { error },
);

export const APP_STATUS = object(
  {
    state,
    healthy: flag,
    sources: listOf(STATUS_OF.source),
    views: listOf(STATUS_OF.view),
    reactions: listOf(STATUS_OF.reaction),
    sinks: listOf(object({ name: text, mode }, { stalledBy: text })),
    connectors: listOf(
      object(
        { name: text, state, sources: listOf(text), restarts: count },
        { error, offset: text, standby: flag },
      ),
    ),
    endedHandlers: listOf(object({ name: text, error })),
  },
  { cluster },
);

const duration: Schema = { oneOf: [{ type: 'number' }, text], example: '5s' };
const columns: Schema = { type: 'object', additionalProperties: text, example: { id: 'int', note: 'text?' } };
const shape = {
  columns,
  key: listOf(text),
  watermark: object({ column: text }, { delay: duration, idleTimeout: duration }),
};
const typed = object({ type: text }, {}, 'An option of that type');
const feeding = { connector: typed, bootstrap: typed, start: flag };
const SETTING = 'A setting of the topic, such as capacity';

export const BODY_OF = {
  source: {
    oneOf: [
      object({ name: text }, { ...shape, ...feeding }, SETTING),
      object({ sources: listOf({ oneOf: [text, object({ name: text }, shape)] }) }, feeding, SETTING),
    ],
  },
  view: object(
    { name: text, sql: text },
    {
      columns,
      retention: duration,
      bootstrap: flag,
      backpressure: oneOf('block', 'drop', 'detach'),
      start: flag,
    },
    SETTING,
  ),
  reaction: object(
    { name: text, type: text, topics: { oneOf: [text, listOf(text)] } },
    { start: flag },
    'An option of that type',
  ),
};

export const ROWS = object({
  position: text,
  total: count,
  columns: listOf(object({ name: text, type: text })),
  rows: listOf(object({}, {}, 'The value of a column')),
});

export const SUBSCRIPTIONS = object({
  total: count,
  subscriptions: listOf(
    object({
      id: count,
      name: text,
      topic: text,
      state: oneOf('active', 'paused'),
      lag: count,
      delivered: count,
      filtered: count,
      folded: count,
      dropped: count,
      failed: count,
      retried: count,
      age: { type: 'number', description: 'Milliseconds' },
    }),
  ),
});

export const HEALTH = object({
  status: oneOf('up', 'down'),
  problems: listOf(
    object(
      {
        kind: oneOf('app', 'source', 'view', 'sink', 'reaction', 'handler', 'cluster', 'stream'),
        name: text,
        reason: oneOf('error', 'stalled', 'starting', 'bootstrapping', 'closing'),
      },
      { code: text, stalledBy: text },
    ),
  ),
});

export const FAILURE = object({ statusCode: count, message: text }, { code: text, error: text });
