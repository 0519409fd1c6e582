import {
  parseOptions,
  record,
  RingsideError,
  type AddSourceOptions,
  type AnyReaction,
  type SourceRef,
} from '../../../core/src/index.js';
import { guardList, type Guard } from '../app-guards.js';

/** As a method's type, it also takes a factory with options of its own, or for a single topic. */
export type Factory<Topic, Made> = { make(topics: Topic | readonly Topic[], options: object): Made }['make'];

type Factories<Topic, Made> = Readonly<Record<string, Factory<Topic, Made>>>;

export interface ComponentTypes {
  readonly connectors?: Factories<SourceRef, NonNullable<AddSourceOptions['connector']>>;
  readonly bootstrap?: Factories<SourceRef, NonNullable<AddSourceOptions['bootstrap']>>;
  readonly reactions?: Factories<string, AnyReaction>;
}

export interface RingsideManagementOptions {
  /** Default `'ringside'`. */
  readonly path?: string;
  /** At least one. A class is the app's provider of it or, failing that, is made in the module that imports this one. */
  readonly guards: readonly Guard[];
  /** The factory for each `type` that a request may name. Default: none, since they reach files and the network. */
  readonly types?: ComponentTypes;
}

const OWNER = 'RingsideManagementModule.register()';

type Refuse = (reason: string) => never;

function factories(value: unknown, refuse: Refuse): unknown {
  const wrong = Object.entries(record(value, refuse)).find(([, factory]) => typeof factory !== 'function');
  return wrong ? refuse(`must map each type to a function, which "${wrong[0]}" is not.`) : value;
}

const RULES = {
  path: (value: unknown, refuse: Refuse) =>
    typeof value === 'string' && /^[\w./~-]*$/.test(value)
      ? value.split('/').filter(Boolean).join('/')
      : refuse('must be a path without parameters, such as "admin/ringside".'),
  guards: guardList,
  types: (value: unknown) =>
    parseOptions(`${OWNER}, types`, value, {
      connectors: factories,
      bootstrap: factories,
      reactions: factories,
    }) as ComponentTypes,
};

export function parseManagement(options: unknown): Required<RingsideManagementOptions> {
  const { path = 'ringside', guards = [], types = {} } = parseOptions(OWNER, options, RULES);
  if (guards.length > 0) return { path, guards, types };
  const message = `${OWNER} needs at least one guard in "guards": its routes read every row, and can delete every topic.`;
  throw new RingsideError('INVALID_OPTION', message, { option: 'guards' });
}
