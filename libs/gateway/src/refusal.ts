import { IntrinsicException } from '@nestjs/common';
import type { Failure, WireErrorCode } from '../../client/src/protocol.js';

/** Why a client gets no subscription, or no more of one. Unlike any other error, its message is sent to the client, and Nest does not log it. */
export class Refusal extends IntrinsicException {
  constructor(
    readonly code: WireErrorCode,
    message: string,
  ) {
    super(message);
    this.name = 'RingsideError';
  }

  /** The app may have loaded both the ESM and the CommonJS copy of this class. */
  static override [Symbol.hasInstance](value: unknown): boolean {
    return (value as Partial<Refusal> | null)?.isForClient === true;
  }

  get isForClient(): true {
    return true;
  }

  /** What GraphQL adds to an error's message. */
  get extensions(): Pick<Failure, 'code' | 'retry'> {
    return { code: this.code, retry: this.failure.retry };
  }

  get failure(): Failure {
    const { code, message } = this;
    return { type: 'error', code, message, retry: code === 'EXPIRED' || code === 'UNAVAILABLE' };
  }
}

/** The one answer for a topic that is missing and for one that is forbidden. */
export function unknownTopic(): Refusal {
  return new Refusal('UNKNOWN_TOPIC', 'There is no such topic, or you may not see it.');
}

export function unavailable(): Refusal {
  return new Refusal('UNAVAILABLE', 'The server cannot serve this subscription just now.');
}

/** Why it failed is for the app's operator. */
export function viewStopped(): Refusal {
  return new Refusal('UNAVAILABLE', 'The view has stopped, and its rows are not being kept current.');
}

export function revoked(): Refusal {
  return new Refusal('REVOKED', 'The subscription was revoked.');
}

/** Whether a guard or an `authorize` has thrown this to say no: a `WsException`, or an HTTP 401, 403 or 404. */
export function isDenial(thrown: unknown): boolean {
  const exception = thrown as { getError?: unknown; getStatus?: () => number } | null | undefined;
  return typeof exception?.getError === 'function' || [401, 403, 404].includes(exception?.getStatus?.() ?? 0);
}
