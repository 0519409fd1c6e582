import { HttpException, HttpStatus, type LoggerService } from '@nestjs/common';
import { RingsideError, toError } from '../../../core/src/index.js';

/** Any other code is a mistake in the request. */
const STATUSES: Partial<Record<RingsideError['code'], HttpStatus>> = {
  UNKNOWN_COMPONENT: HttpStatus.NOT_FOUND,
  TOPIC_IN_USE: HttpStatus.CONFLICT,
  STOPPED: HttpStatus.CONFLICT,
  STATE_FULL: HttpStatus.CONFLICT,
  SUPERSEDED: HttpStatus.CONFLICT,
  TOO_MANY_SUBSCRIBERS: HttpStatus.CONFLICT,
  INVALID_FILE: HttpStatus.UNPROCESSABLE_ENTITY,
  POSTGRES_SETUP: HttpStatus.UNPROCESSABLE_ENTITY,
  WORKER_MODULE: HttpStatus.INTERNAL_SERVER_ERROR,
  WORKER_EXITED: HttpStatus.INTERNAL_SERVER_ERROR,
  MISSING_PACKAGE: HttpStatus.NOT_IMPLEMENTED,
  POSTGRES_FAILED: HttpStatus.BAD_GATEWAY,
  BOOTSTRAP_FAILED: HttpStatus.BAD_GATEWAY,
  DELIVERY_FAILED: HttpStatus.BAD_GATEWAY,
  CLOSED: HttpStatus.SERVICE_UNAVAILABLE,
  CLUSTER_UNAVAILABLE: HttpStatus.SERVICE_UNAVAILABLE,
  CLUSTER_SETUP: HttpStatus.SERVICE_UNAVAILABLE,
  UNKNOWN_FORMAT: HttpStatus.SERVICE_UNAVAILABLE,
  LEASE_LOST: HttpStatus.SERVICE_UNAVAILABLE,
  SLOW_SUBSCRIBER: HttpStatus.SERVICE_UNAVAILABLE,
  UNCONFIRMED: HttpStatus.GATEWAY_TIMEOUT,
  TIMEOUT: HttpStatus.GATEWAY_TIMEOUT,
};

/** All that is shown of an error. Other people's libraries quote URLs whole, so credentials are taken out of those. */
export function failureOf(error: Error): { code?: string; message: string } {
  const message = error.message.replace(/(:\/\/)[^\s/]+@/g, '$1***@');
  return error instanceof RingsideError ? { code: error.code, message } : { message };
}

export function refusal(statusCode: HttpStatus, code: string, message: string): HttpException {
  return new HttpException({ statusCode, code, message }, statusCode);
}

export function httpErrorOf(thrown: unknown, logger: LoggerService): HttpException {
  if (thrown instanceof HttpException) return thrown;
  const error = toError(thrown);
  const { message } = failureOf(error);
  if (!(error instanceof RingsideError)) {
    logger.error(`A management request failed: ${message}`);
    return refusal(HttpStatus.INTERNAL_SERVER_ERROR, 'FAILED', 'It failed. The log has the cause.');
  }
  const { code, details } = error;
  const isTaken = code === 'INVALID_DEFINITION' && (details.topic ?? details.reaction) !== undefined;
  return refusal(isTaken ? HttpStatus.CONFLICT : (STATUSES[code] ?? HttpStatus.BAD_REQUEST), code, message);
}
