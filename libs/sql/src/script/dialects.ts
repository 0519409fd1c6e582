import { indexAt, type Token } from '../parse/tokens.js';
import { Refusal, unsupported } from '../refusal.js';

const UNITS = /^(year|month|week|day|hour|minute|second|millisecond)s$|^(week|millisecond)$/;

/** Says what to write instead, if another dialect's form starts at a token. */
function foreignForm(tokens: readonly Token[], n: number): Refusal | undefined {
  const [first, second, third] = [0, 1, 2].map((ahead) => tokens.at(n + ahead)?.word ?? '');
  const { at } = tokens[n];
  if (first === 'table' && second === '(' && /^(tumble|hop|session)$/.test(third)) {
    const name = third.toUpperCase();
    const spans = third === 'hop' ? "INTERVAL '1 minute', INTERVAL '5 minutes'" : "INTERVAL '1 minute'";
    return unsupported(`TABLE(${name}(...))`, at, `Write FROM t GROUP BY ${name}(ts, ${spans}).`);
  }
  if (first === 'for' && second === 'system_time') {
    return unsupported('FOR SYSTEM_TIME AS OF', at, "Leave it out: a join follows each side's current rows.");
  }
  if (first === 'qualify' && /^[\w"(]/.test(second)) {
    return unsupported(
      'QUALIFY',
      at,
      'Select row_number() in a subquery, and test it in the WHERE around that.',
    );
  }
  const amount = /^'?(\d{1,20}(?:\.\d{1,9})?)'?$/.exec(second)?.[1];
  if (first !== 'interval' || !amount) return undefined;
  const wrong = UNITS.test(third) || (amount === second && UNITS.test(`${third}s`));
  return wrong
    ? new Refusal(`syntax error in an interval. Write INTERVAL '${amount} ${third}'.`, at)
    : undefined;
}

/** Reads a statement, and explains a syntax error that comes of the SQL of Flink, Snowflake and the like. */
export function explainingDialects<T>(tokens: readonly Token[], read: () => T): T {
  try {
    return read();
  } catch (error) {
    if (!(error instanceof Refusal) || !error.message.startsWith('syntax error')) throw error;
    // The parser stumbles at most two tokens into such a form.
    const stumbled = Math.min(indexAt(tokens, error.at ?? 0), tokens.length - 1);
    for (let n = stumbled; n >= Math.max(0, stumbled - 2); n--) {
      const refusal = foreignForm(tokens, n);
      if (refusal) throw refusal;
    }
    throw error;
  }
}
