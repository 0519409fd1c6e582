import { RingsideError, toError } from '../../../data/src/index.js';
import { parseUrl, type Settings } from './options.js';

/** Network errors, and the SQLSTATE classes of lost connections, exhausted resources and shutdowns. */
const PASSING = /^(E(CONN|HOST|NET|ADDR|AI_|NOTFOUND|NOENT|TIMEDOUT|PIPE)|08|53|57)/;

/** Whether waiting may mend it. */
export function isUnreachable(error: unknown): boolean {
  return error instanceof RingsideError && error.details.reason === 'unreachable';
}

function secretsOf({ connection: { password, connectionString } }: Settings): string[] {
  const url = parseUrl(connectionString ?? '');
  const decoded = new URLSearchParams(
    `p=${url?.password.replaceAll('+', '%2B').replaceAll('&', '%26') ?? ''}`,
  );
  return [password, url?.password, decoded.get('p'), url?.searchParams.get('password')].filter(
    (each): each is string => !!each,
  );
}

/** It has no `cause`, since the driver's errors can hold the connection's options. */
export function failure(settings: Settings, doing: string, thrown: unknown): RingsideError {
  if (thrown instanceof RingsideError) return thrown;
  const { message, code, hint } = toError(thrown) as Error & { code?: string; hint?: string };
  const said = secretsOf(settings).reduce(
    (text, secret) => text.replaceAll(secret, '***'),
    [message || code, hint].filter(Boolean).join('. ').replace(/\.$/, ''),
  );
  const passing = code === undefined ? /timeout|terminated|not queryable/i.test(message) : PASSING.test(code);
  return new RingsideError('POSTGRES_FAILED', `${settings.owner} ${doing}: ${said}.`, {
    ...(code && { cause: code }),
    ...(passing && { reason: 'unreachable' }),
  });
}
