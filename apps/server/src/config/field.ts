import { closest, distance } from 'fastest-levenshtein';
import { RingsideError } from 'nestjs-ringside/core';
import type { ConfigFile, Path, Spot } from './file.js';
import { typed } from './variables.js';

export type Values = Record<string, unknown>;

export function isMapping(value: unknown): value is Values {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

function nearest(name: string, known: readonly string[]): string | undefined {
  const found = known.length > 0 ? closest(name.toLowerCase(), known) : '';
  return found && distance(name.toLowerCase(), found.toLowerCase()) <= Math.max(2, name.length / 3)
    ? found
    : undefined;
}

export function choices(name: string, known: readonly string[]): string {
  const near = nearest(name, known);
  if (near) return `Did you mean "${near}"?`;
  return known.length > 0 ? `It can be ${known.join(', ')}.` : 'There are none.';
}

/** Ringside shows the SQL around a mistake, which may hold part of a variable's value. */
export function withoutExcerpt(message: string): string {
  return message.replace(/\n {2}.*\n +\^$/, '');
}

/** A value of the file, which knows its place. None of its own messages shows the value. */
export class Field {
  constructor(
    private readonly file: ConfigFile,
    readonly value: unknown = file.value,
    private readonly path: Path = [],
  ) {}

  /** A key with nothing after it counts as absent. */
  get isGiven(): boolean {
    return this.value !== undefined && this.value !== null;
  }

  get label(): string {
    const steps = this.path.map((step) => (typeof step === 'number' ? `[${step}]` : `.${step}`));
    return steps.join('').slice(1) || 'The file';
  }

  at(step: string | number): Field {
    const { value } = this;
    const has = typeof value === 'object' && value !== null && Object.hasOwn(value, step);
    const child = new Field(this.file, null, [...this.path, step]);
    return Object.assign(child, { value: has ? (value as Values)[step] : undefined });
  }

  fail(message: string, spot: Spot = 'value'): never {
    throw this.file.error(this.path, spot, message);
  }

  expected(what: string): never {
    return this.fail(`${this.label} ${this.isGiven ? 'must be' : 'is missing. It is'} ${what}.`);
  }

  text(): string {
    return typeof this.value === 'string' && this.value !== '' ? this.value : this.expected('some text');
  }

  /** One item may stand for a list of it, if it is text. */
  list(): Field[] {
    if (Array.isArray(this.value)) return this.value.map((_, n) => this.at(n));
    if (typeof this.value === 'string') return [this];
    return this.isGiven ? this.expected('a list') : [];
  }

  /** Its keys and values, but for those that the caller reads itself. */
  rest(own: readonly string[] = []): Values {
    if (!this.isGiven) return {};
    if (!isMapping(this.value)) return this.expected('a mapping of keys to values');
    return Object.fromEntries(Object.entries(this.value).filter(([key]) => !own.includes(key)));
  }

  only(keys: readonly string[]): void {
    for (const key of Object.keys(this.rest(keys)))
      this.at(key).fail(`Unknown key "${key}". ${choices(key, keys)}`, 'key');
  }

  /** Hands the other keys to a call of Ringside's, which is the judge of them. */
  delegate<T>(own: readonly string[], call: (rest: Values) => T): T {
    const rest = this.rest(own);
    try {
      return call(rest);
    } catch (error) {
      if (!(error instanceof RingsideError) || error.code === 'MISSING_PACKAGE') throw error;
      return this.blame(error, own);
    }
  }

  /** Places an error about this mapping at the option that it names, and takes out the value that it quotes. */
  blame({ code, message, details }: RingsideError, own: readonly string[] = []): never {
    const reason = withoutExcerpt(message)
      .replace(/^Ringside\w+\.\w+\(\)(, topic "[^"]*")?[:,]? /, '')
      .replace(/^(?:[a-z]+(?:Source|Bootstrap|Reaction)\(.*?\)|redisStreams\(.*?\)|LiveGateway): /, '')
      .replace(/, not ("(?:[^"\\]|\\.)*"|-?\d[\d.e+-]*)(?=\.(\s|$))/g, '');
    const quoted = [...reason.matchAll(/(?:option|column|table of) "([^"]+)"/g)].map(([, name]) => name);
    const named =
      code === 'INVALID_FILTER' || (code === 'UNKNOWN_COLUMN' && this.at('where').isGiven)
        ? ['where']
        : quoted;
    const sections = ['dispatcher', 'watermark', 'key', 'columns'].filter((name) =>
      new RegExp(name === 'columns' ? ': column "' : `(^|its |: )${name}\\b`).test(reason),
    );
    const steps = [...sections.slice(0, 1), ...(named.length > 0 ? named : [String(details.option)])];
    const field = steps.reduce<Field>((parent, step) => parent.descend(step), this);
    const unknown = /unknown option "([^"]*)"\. (.*)/.exec(reason);
    if (!unknown) return field.fail(reason[0].toUpperCase() + reason.slice(1) + field.quotingAdvice(reason));
    const near = field.path.length === this.path.length + 1 && nearest(unknown[1], own);
    const hint = near && !unknown[2].startsWith('Did') ? `Did you mean "${near}"?` : unknown[2];
    return field.fail(`Unknown key "${unknown[1]}". ${hint}`, 'key');
  }

  private quotingAdvice(reason: string): string {
    const { value } = this;
    if (
      typeof value === 'string' &&
      typed(value) !== value &&
      /number|true or false|milliseconds/.test(reason)
    )
      return ' In quotes it is text.';
    const isPlain = typeof value === 'number' || typeof value === 'boolean';
    return isPlain && /must be (some )?text/.test(reason) ? ' Put it in quotes.' : '';
  }

  /** The key of that name here or, failing that, the nearest further in. A dotted name is a path. */
  private descend(name: string): Field {
    const queue: Field[] = [this];
    for (const field of queue) {
      if (field.at(name).value !== undefined) return field.at(name);
      if (typeof field.value === 'object' && field.value !== null && queue.length < 10_000)
        for (const key of Object.keys(field.value))
          queue.push(field.at(Array.isArray(field.value) ? Number(key) : key));
    }
    return name.includes('.')
      ? name.split('.').reduce<Field>((parent, step) => parent.descend(step), this)
      : this;
  }
}
