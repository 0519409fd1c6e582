import { period, suggest, VIEW_RULES, type Parsed, type Rule } from '../../../data/src/index.js';
import type { Option, Script } from '../../../sql/src/index.js';
import { DERIVED_RULES, TOPIC_RULES } from '../settings.js';

const { capacity, maxBytes, dispatchMode, slowSubscriberTimeout, maxSubscribers, waitStrategy } = TOPIC_RULES;

export const WITH_RULES = {
  source: { ...TOPIC_RULES, idleTimeout: period },
  view: { ...DERIVED_RULES, ...VIEW_RULES },
  sink: { capacity, maxBytes, dispatchMode, slowSubscriberTimeout, maxSubscribers, waitStrategy },
};

const snakeCase = (name: string): string => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);

/** Checks a `WITH (...)`. Its names are the settings' own in snake case, and `buffer_size` is `capacity`. */
export function parseWith<Rules extends Record<string, Rule<unknown>>>(
  script: Script,
  options: readonly Option[],
  rules: Rules,
): Parsed<Rules> {
  const settings = new Map(Object.keys(rules).map((setting) => [snakeCase(setting), setting]));
  settings.set('buffer_size', 'capacity');
  const parsed: Record<string, unknown> = {};
  for (const { name, value, at } of options) {
    const refuse = (reason: string): never => {
      throw script.refusal(at, `option "${name}" ${reason}`, 'INVALID_OPTION');
    };
    if (name === 'channel') {
      refuse(
        'cannot be set, because the plan decides the channels: a topic is spsc with one consumer, and turns ' +
          'broadcast when it gets another.',
      );
    }
    const setting = settings.get(name) ?? refuse(`is unknown here. ${suggest(name, [...settings.keys()])}`);
    if (setting in parsed) refuse('is set twice.');
    // Postgres takes an option's value with or without quotes.
    const bare =
      typeof value !== 'string'
        ? value
        : /^\d+$/.test(value)
          ? Number(value)
          : (BOOLEANS.get(value.toLowerCase()) ?? value);
    parsed[setting] = rules[setting](bare, refuse);
  }
  return parsed as Parsed<Rules>;
}

const BOOLEANS: ReadonlyMap<string, boolean> = new Map([
  ['true', true],
  ['on', true],
  ['false', false],
  ['off', false],
]);
