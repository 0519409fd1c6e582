import { parseOptions } from '../../../core/src/index.js';

/** A query parameter, as OpenAPI shows it and as it is checked. */
export interface Parameter {
  readonly description: string;
  readonly schema:
    | { readonly type: 'string' }
    | { readonly type: 'boolean'; readonly default: boolean }
    | { readonly type: 'integer'; readonly default: number; readonly minimum: 0; readonly maximum: number };
}

export interface Query {
  readonly cascade: boolean;
  readonly limit: number;
  readonly offset: number;
  readonly topic?: string;
}

export const PARAMETERS: Record<keyof Query, Parameter> = {
  cascade: {
    description: 'Does the same to all that is built on it',
    schema: { type: 'boolean', default: false },
  },
  limit: {
    description: 'The most to give',
    schema: { type: 'integer', default: 100, minimum: 0, maximum: 10_000 },
  },
  offset: {
    description: 'How many to skip',
    schema: { type: 'integer', default: 0, minimum: 0, maximum: 2 ** 31 - 1 },
  },
  topic: { description: 'Only those of this topic', schema: { type: 'string' } },
};

function read({ schema }: Parameter, given: string, refuse: (reason: string) => never): unknown {
  if (schema.type === 'string') return given;
  if (schema.type === 'boolean')
    return ['', 'true', 'false'].includes(given) ? given !== 'false' : refuse('must be true or false.');
  const fits = /^\d+$/.test(given) && Number(given) <= schema.maximum;
  return fits ? Number(given) : refuse(`must be a whole number from 0 to ${schema.maximum}.`);
}

/** Only the fields in `names` are there. Other parameters are left to the app's guards. */
export function parseQuery(url: string, names: readonly (keyof Query)[]): Query {
  const search = new URLSearchParams(url.includes('?') ? url.slice(url.indexOf('?')) : '');
  const fields = names.map((name) => {
    const parameter = PARAMETERS[name];
    const parsed = parseOptions(
      'The query',
      { [name]: search.get(name) ?? undefined },
      { [name]: (value, refuse) => read(parameter, value as string, refuse) },
    );
    return [name, parsed[name] ?? ('default' in parameter.schema ? parameter.schema.default : undefined)];
  });
  return Object.fromEntries(fields) as Query;
}
