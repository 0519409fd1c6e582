import { clientError } from './errors.js';

/** The built-in class of a value. Unlike `instanceof`, it holds across realms, such as frames. */
export function tagOf(value: unknown): string {
  return Object.prototype.toString.call(value).slice(8, -1);
}

export function demand(holds: unknown, message: string): asserts holds {
  if (!holds) throw clientError('INVALID_OPTION', message);
}

export function checkNames(owner: string, options: object, names: readonly string[]): void {
  demand(tagOf(options) === 'Object', `${owner} takes an object of options.`);
  for (const name of Object.keys(options)) {
    demand(names.includes(name), `${owner} has no option "${name}". It takes ${names.join(', ')}.`);
  }
}

export function checkCount(name: string, count: number | undefined): void {
  demand(
    count === undefined || (Number.isSafeInteger(count) && count >= 0),
    `\`${name}\` must be a whole number, 0 or more.`,
  );
}

export function topicName(topic: unknown): string {
  const name = typeof topic === 'string' ? topic : (topic as { name?: unknown } | undefined)?.name;
  demand(typeof name === 'string' && name, 'A topic is a name or a definition.');
  return name;
}
