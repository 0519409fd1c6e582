import { HttpStatus } from '@nestjs/common';
import {
  record,
  RingsideError,
  suggest,
  type AddSourceOptions,
  type AddViewOptions,
  type SourceDefinition,
  type SourceRef,
} from '../../../core/src/index.js';
import { defineSource, defineView } from '../../../core/src/public.js';
import type { ReactionManager, SourceManager, ViewManager } from '../managers.js';
import { refusal } from './failures.js';
import type { ComponentTypes, Factory } from './options.js';

export interface Managers {
  readonly source: SourceManager;
  readonly view: ViewManager;
  readonly reaction: ReactionManager;
}

type Fields = Record<string, unknown>;

function invalid(message: string): never {
  throw new RingsideError('INVALID_OPTION', message);
}

/** It does not quote the value, which may be a connection string in the wrong place. */
function fieldsOf(value: unknown, what: string): Fields {
  return record(value, () => invalid(`${what} must be a JSON object.`));
}

function nameOf(name: unknown, what: string): string {
  return typeof name === 'string' ? name : invalid(`${what} needs a "name".`);
}

/** Without a schema it is only a name, for its connector to describe. */
function sourceOf({ name, ...schema }: Fields): SourceRef {
  const given = nameOf(name, 'A source');
  const isBare = Object.values(schema).every((value) => value === undefined);
  return isBare ? given : defineSource(given, schema as unknown as SourceDefinition);
}

/** Turns JSON into components. Each method gives the names of those that it has added. */
export class Creator {
  constructor(
    private readonly managers: Managers,
    private readonly types: ComponentTypes,
  ) {}

  async source(body: unknown): Promise<string[]> {
    const { sources, name, columns, key, watermark, connector, bootstrap, ...settings } = fieldsOf(
      body,
      'The body',
    );
    const own = { name, columns, key, watermark };
    const isList = Array.isArray(sources) && sources.length > 0;
    if (sources !== undefined && (!isList || Object.values(own).some((value) => value !== undefined)))
      invalid(
        '"sources" is a list of one source or more, in place of "name", "columns", "key" and "watermark".',
      );
    const topics = isList
      ? sources.map((each) => (typeof each === 'string' ? each : sourceOf(fieldsOf(each, 'A source'))))
      : sourceOf(own);
    const { types } = this;
    await this.managers.source.add(topics, {
      ...(settings as AddSourceOptions),
      connector: connector === undefined ? undefined : make('connector', types.connectors, topics, connector),
      bootstrap: bootstrap === undefined ? undefined : make('bootstrap', types.bootstrap, topics, bootstrap),
    });
    return [topics].flat().map((topic) => (typeof topic === 'string' ? topic : topic.name));
  }

  async view(body: unknown): Promise<string[]> {
    const { name, sql, columns, retention, bootstrap, backpressure, ...settings } = fieldsOf(
      body,
      'The body',
    );
    const options = { sql, columns, retention, bootstrap, backpressure } as Parameters<typeof defineView>[1];
    const view = defineView(nameOf(name, 'A view'), options);
    await this.managers.view.add(view, settings satisfies AddViewOptions);
    return [view.name];
  }

  async reaction(body: unknown): Promise<string[]> {
    const { topics, start, ...options } = fieldsOf(body, 'The body');
    nameOf(options.name, 'A reaction');
    const names = [topics].flat();
    if (names.length === 0 || names.some((topic) => typeof topic !== 'string'))
      invalid('A reaction needs "topics": a name, or a list of them.');
    const reaction = make('reaction', this.types.reactions, topics as string | string[], options);
    return [await this.managers.reaction.add(reaction, { start: start as boolean | undefined })];
  }
}

function make<Topic, Made>(
  what: string,
  factories: Readonly<Record<string, Factory<Topic, Made>>> = {},
  topics: Topic | Topic[],
  given: unknown,
): Made {
  const { type, ...options } = fieldsOf(given, `"${what}"`);
  if (typeof type !== 'string') return invalid(`A ${what} needs a "type".`);
  if (Object.hasOwn(factories, type)) return factories[type](topics, options);
  const hint = suggest(type, Object.keys(factories));
  const message = `The ${what} type ${JSON.stringify(type.slice(0, 40))} is not among the \`types\` that the app allows. ${hint}`;
  throw refusal(HttpStatus.BAD_REQUEST, 'INVALID_OPTION', message);
}
