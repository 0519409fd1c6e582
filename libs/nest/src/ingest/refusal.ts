import { HttpException } from '@nestjs/common';
import { RingsideError } from '../../../core/src/index.js';

const STATUSES: Partial<Record<RingsideError['code'], number>> = {
  INVALID_ROW: 400,
  READ_ONLY: 409,
  LIMIT_EXCEEDED: 413,
  SOURCE_FULL: 429,
  BOOTSTRAPPING: 503,
  BOOTSTRAP_FAILED: 503,
  STOPPED: 503,
  CLOSED: 503,
  STATE_FULL: 507,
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
    { statusCode, code, message, row: details.row, column: details.column },
    statusCode,
  );
}
