import { HttpException } from '@nestjs/common';
import { RingsideError } from '../../../core/src/index.js';

const STATUSES: Partial<Record<RingsideError['code'], number>> = {
  INVALID_ROW: 400,
  READ_ONLY: 409,
  LIMIT_EXCEEDED: 413,
  SOURCE_FULL: 429,
  SLOW_SUBSCRIBER: 429,
  BOOTSTRAPPING: 503,
  BOOTSTRAP_FAILED: 503,
  STOPPED: 503,
  CLOSED: 503,
  CLUSTER_UNAVAILABLE: 503,
  CLUSTER_SETUP: 503,
  UNKNOWN_FORMAT: 503,
  SUPERSEDED: 503,
  UNCONFIRMED: 504,
  STATE_FULL: 507,
};

const OUT_OF_REACH = 'The cluster is out of reach. Nothing was written.';

/** Their own messages name servers, replicas and causes, which are for the app's operator and not for whoever posts. */
const MESSAGES: Partial<Record<RingsideError['code'], string>> = {
  SLOW_SUBSCRIBER: 'The source is full. Nothing was written.',
  CLUSTER_UNAVAILABLE: OUT_OF_REACH,
  CLUSTER_SETUP: OUT_OF_REACH,
  UNKNOWN_FORMAT: OUT_OF_REACH,
  UNCONFIRMED: 'The cluster has not confirmed the write in time. It may have been made, or may yet be.',
};

export function refusal(statusCode: number, code: string, reason: string, place = {}): HttpException {
  const message = `${reason} Nothing was written.`;
  return new HttpException({ statusCode, code, message, ...place }, statusCode);
}

/** The response for what the engine has refused. Any other error is left as it is. */
export function asRefusal(error: unknown): unknown {
  if (!(error instanceof RingsideError)) return error;
  const { code, message, details } = error;
  const statusCode = STATUSES[code];
  if (statusCode === undefined) return error;
  // Why it failed is for the app's operator, not for whoever posts.
  if (code === 'BOOTSTRAP_FAILED')
    return refusal(statusCode, code, `Source "${details.source}": its bootstrap has not succeeded.`);
  return new HttpException(
    { statusCode, code, message: MESSAGES[code] ?? message, row: details.row, column: details.column },
    statusCode,
  );
}
