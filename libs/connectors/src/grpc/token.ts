import { createHash, timingSafeEqual } from 'node:crypto';
import type { ServerInterceptor } from '@grpc/grpc-js';
import { secret } from '../outbound/options.js';
import type { Grpc } from './protocol.js';

export const token = secret<string>(
  'a string of printable ASCII without spaces',
  (value) => typeof value === 'string' && /^[!-~]+$/.test(value),
);

/** Digests are of one length, so comparing them tells nothing of the token's. */
const digestOf = (text: string): Buffer => createHash('sha256').update(text).digest();

/** Refuses a call without the token, before any of its messages is read. */
export function requiring(grpc: Grpc, expected: string): ServerInterceptor {
  const digest = digestOf(expected);
  return (_, call) =>
    new grpc.ServerInterceptingCall(call, {
      start: (listen) =>
        listen({
          onReceiveMetadata(metadata, next) {
            const given = /^bearer +(.*)$/i.exec(String(metadata.get('authorization')[0]))?.[1] ?? '';
            if (timingSafeEqual(digestOf(given), digest)) return next(metadata);
            const details = 'Send the metadata "authorization: Bearer <token>". Nothing was written.';
            call.sendStatus({ code: grpc.status.UNAUTHENTICATED, details });
          },
        }),
    });
}
