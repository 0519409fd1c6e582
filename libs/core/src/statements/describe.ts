// What SHOW and EXPLAIN give.
import type { Row } from '../../../data/src/index.js';
import type { PlannedView } from '../../../sql/src/index.js';
import type { Catalog } from '../catalog.js';
import { declarableType } from '../column-check.js';
import type { Entry } from '../entry.js';
import { threadOf } from '../status.js';
import { ViewEntry } from '../views/view-entry.js';

export function showTopics(catalog: Catalog, what: 'sources' | 'views' | 'sinks'): Row[] {
  const common = ({ name, topic, mode }: Entry): Row => ({ name, keyed: topic.schema.keyed, mode });
  if (what === 'sources')
    return catalog.sources.map((source) => ({
      ...common(source),
      watermark: source.eventTime?.spec.column ?? null,
    }));
  if (what === 'sinks')
    return catalog.sinks.map((sink) => ({ ...common(sink), source_view: sink.input.name }));
  return catalog.views.map((view) => {
    const { lifecycle, incomplete, draft } = view;
    return {
      ...common(view),
      state: lifecycle.state,
      thread: threadOf(view) ?? null,
      incomplete,
      sql: draft.sql,
    };
  });
}

export function showColumns({ topic: { schema } }: Entry): Row[] {
  return schema.columns.map((column, n) => ({
    name: column.name,
    type: declarableType(schema.spec.columns[n].type).replace('?', ''),
    nullable: column.nullable,
    key: schema.key.includes(column),
  }));
}

function place(thread: number | undefined): string {
  return thread === undefined ? 'none' : thread === 0 ? "inline, the app's own" : `worker ${thread}`;
}

function channel({ name, kind, mode, readers, subscribers }: Entry): string {
  return `${kind} ${name}: ${mode} (${readers.size} views and sinks, ${subscribers} subscribers)`;
}

function section(title: string, lines: readonly string[]): string[] {
  return lines.length === 0 ? [`${title}: none`] : [`${title}:`, ...lines.map((line) => `  ${line}`)];
}

function planLines({ lines, unbounded, warnings }: PlannedView): string[] {
  return [
    ...section('Plan', lines),
    ...section('State that can grow without bound', unbounded),
    ...(warnings.length > 0 ? section('Warnings', warnings) : []),
  ];
}

export function explainTopic(entry: Entry): string[] {
  const { name, kind, inputs, topic } = entry;
  const heading = `${kind[0].toUpperCase()}${kind.slice(1)} ${name}: ${topic.schema.keyed ? 'keyed' : 'append-only'}`;
  const channels = section('Channels', [...inputs, entry].map(channel));
  if (kind === 'sink') return [heading, `Thread: ${place(0)}`, ...channels, '', ...explainTopic(inputs[0])];
  if (!(entry instanceof ViewEntry)) {
    const readers = Array.from(entry.readers, (reader) =>
      reader instanceof ViewEntry
        ? `view ${reader.name}, thread: ${place(reader.thread)}`
        : `sink ${reader.name}`,
    );
    const unbounded = topic.schema.keyed ? ['its table: a row for each key'] : [];
    return [
      heading,
      ...channels,
      ...section('Readers', readers),
      ...section('State that can grow without bound', unbounded),
    ];
  }
  const held = `State: ${Math.round(entry.gauges.stateBytes)} of ${entry.settings.maxStateBytes} bytes`;
  return [heading, `Thread: ${place(entry.thread)}`, ...channels, ...planLines(entry.draft.planned), held];
}

/** What a view of this query would be. */
export function explainQuery(planned: PlannedView, inputs: readonly Entry[], thread: number): string[] {
  const channels = inputs.map((input) => {
    const turns = input.mode === 'spsc' && input.readers.size + input.subscribers > 0;
    return `${channel(input)}${turns ? ', which this view would turn broadcast' : ''}`;
  });
  return [
    `Query: ${planned.plan.shape.key ? 'keyed' : 'append-only'}`,
    `Thread: ${place(thread)}`,
    ...section('Channels', channels),
    ...planLines(planned),
  ];
}
