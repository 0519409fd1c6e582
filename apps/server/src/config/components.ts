import {
  defineSource,
  defineView,
  RingsideModule,
  type RingsideOptions,
  type SourceDefinition,
  type TopicSettings,
  type ViewDefinition,
} from 'nestjs-ringside';
import { choices, type Field, type Values } from './field.js';
import { TYPES, type Types } from './types.js';

type Made<Kind extends keyof Types> = Exclude<ReturnType<Types[Kind][string]>, abstract new () => unknown>;

/** Something that the file lists, and where. */
export interface Listed<T> {
  readonly field: Field;
  readonly made: T;
}

/** A connector, a bootstrap provider or a reaction. */
export interface Part<Kind extends keyof Types> extends Listed<Made<Kind>> {
  readonly type: string;
  /** Where each of its topics is named. */
  readonly topics: readonly Field[];
}

export interface Components {
  readonly settings: RingsideOptions;
  /** Without columns, a source is only a name. */
  readonly sources: readonly Listed<SourceDefinition | string>[];
  readonly views: readonly Listed<ViewDefinition>[];
  readonly sql: readonly Listed<string>[];
  readonly connectors: readonly Part<'connectors'>[];
  readonly bootstrap: readonly Part<'bootstrap'>[];
  readonly reactions: readonly Part<'reactions'>[];
  readonly topics: ReadonlyMap<string, Listed<TopicSettings>>;
}

const SECTIONS = ['sources', 'views', 'sql', 'connectors', 'bootstrap', 'reactions', 'topics'];
const SCHEMA_KEYS = ['columns', 'key', 'watermark'];
const QUERY_KEYS = ['sql', 'columns', 'retention', 'bootstrap', 'backpressure'];
const SOURCE_KEYS = ['name', 'connector', 'bootstrap', ...SCHEMA_KEYS];

function pick(field: Field, keys: readonly string[]): Values {
  return Object.fromEntries(Object.entries(field.rest()).filter(([key]) => keys.includes(key)));
}

function sourceOf(field: Field): SourceDefinition | string {
  const [name, schema] = [field.at('name').text(), pick(field, SCHEMA_KEYS)];
  if (Object.keys(schema).length === 0) return name;
  return field.delegate([], () => defineSource(name, schema as unknown as SourceDefinition));
}

function viewOf(field: Field): ViewDefinition {
  const [name, sql] = [field.at('name').text(), field.at('sql').text()];
  return field.delegate([], () => defineView(name, { ...pick(field, QUERY_KEYS), sql }));
}

function topicsOf(root: Field): Components['topics'] {
  const topics = new Map<string, Listed<TopicSettings>>();
  const add = (field: Field, name: string, own: readonly string[]): void => {
    field.delegate(own, (settings) => RingsideModule.forFeature({ topics: { [name]: settings } }));
    for (const key of Object.keys(field.rest(own)))
      if (Object.hasOwn(topics.get(name)?.made ?? {}, key))
        field.at(key).fail(`The entry of "${name}" already sets "${key}".`, 'key');
    topics.set(name, { field, made: { ...topics.get(name)?.made, ...field.rest(own) } });
  };
  for (const [section, own] of Object.entries({ sources: SOURCE_KEYS, views: ['name', ...QUERY_KEYS] })) {
    for (const field of root.at(section).list()) {
      const name = field.at('name');
      field.rest();
      // A misspelt "name" is better reported as that than as a missing one.
      if (!name.isGiven) add(field, '', own);
      if (topics.has(name.text())) name.fail(`There is already a topic "${name.text()}".`);
      add(field, name.text(), own);
    }
  }
  for (const name of Object.keys(root.at('topics').rest())) add(root.at('topics').at(name), name, []);
  return topics;
}

/** `otherKeys` are those at the top of the file that are not about components. */
export function readComponents(root: Field, otherKeys: readonly string[]): Components {
  const settings = root.delegate([...SECTIONS, ...otherKeys], (rest) => (RingsideModule.forRoot(rest), rest));
  const topics = topicsOf(root);
  const listed = <T>(section: string, make: (field: Field) => T): Listed<T>[] =>
    root
      .at(section)
      .list()
      .map((field) => ({ field, made: make(field) }));
  const sources = listed('sources', sourceOf);

  function partOf<Kind extends keyof Types>(
    kind: Kind,
    field: Field,
    named: Field,
    listKey?: string,
  ): Part<Kind> {
    field.rest();
    const [type, known] = [field.at('type').text(), Object.keys(TYPES[kind])];
    if (!known.includes(type)) field.at('type').fail(`Unknown type "${type}". ${choices(type, known)}`);
    const names = named.list();
    if (names.length === 0) named.expected('a name, or a list of them');
    const references = names.map((name) => {
      const source = sources.find(({ field }) => field.at('name').value === name.text());
      return source && kind !== 'reactions' ? source.made : name.text();
    });
    const factory = TYPES[kind][type] as (topics: unknown, options: object) => Made<Kind>;
    const made = field.delegate(['type', ...(listKey ? [listKey] : [])], (options) =>
      factory(references.length === 1 ? references[0] : references, options),
    );
    return { field, made, type, topics: names };
  }

  const partsOf = <Kind extends keyof Types>(kind: Kind, listKey: string, key?: string): Part<Kind>[] => [
    ...sources.flatMap(({ field }) =>
      key && field.at(key).isGiven ? partOf(kind, field.at(key), field.at('name')) : [],
    ),
    ...root
      .at(kind)
      .list()
      .map((field) => partOf(kind, field, field.at(listKey), listKey)),
  ];
  return {
    settings,
    topics,
    sources,
    views: listed('views', viewOf),
    sql: listed('sql', (field) => field.text()),
    connectors: partsOf('connectors', 'sources', 'connector'),
    bootstrap: partsOf('bootstrap', 'sources', 'bootstrap'),
    reactions: partsOf('reactions', 'topics'),
  };
}

/** Scripts are run as one, so that the line of an error tells them apart. */
export const SCRIPT_SEPARATOR = '\n;\n';

export function optionsOf(components: Components): RingsideOptions {
  const made = <T>(all: readonly Listed<T>[]): T[] => all.map((each) => each.made);
  const { settings, sources, views, sql, connectors, bootstrap, reactions, topics } = components;
  return {
    ...settings,
    sources: made(sources).filter((source) => typeof source !== 'string'),
    views: made(views),
    sql: made(sql).join(SCRIPT_SEPARATOR) || [],
    connectors: made(connectors),
    bootstrap: made(bootstrap),
    reactions: made(reactions),
    topics: Object.fromEntries([...topics].map(([name, layer]) => [name, layer.made])),
  };
}
