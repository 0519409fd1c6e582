import { createHash, timingSafeEqual } from 'node:crypto';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { UnauthorizedException, type CanActivate } from '@nestjs/common';
import { isLoopback } from '../config/config.js';

function digest(text: string): Buffer {
  return createHash('sha256').update(text).digest();
}

/** Digests are compared, so that the time taken tells nothing of a token, not even its length. */
export function admits(tokens: readonly string[], given: unknown): boolean {
  if (tokens.length === 0) return true;
  return typeof given === 'string' && tokens.some((token) => timingSafeEqual(digest(token), digest(given)));
}

export function bearerOf({ headers }: IncomingMessage): string | undefined {
  return /^Bearer +(\S+)$/i.exec(headers.authorization ?? '')?.[1];
}

export function tokenGuard(
  tokens: readonly string[],
  tokenOf: (request: IncomingMessage) => unknown = bearerOf,
): CanActivate {
  return {
    canActivate(context) {
      const [request, response] = context.getArgs<[IncomingMessage, ServerResponse]>();
      if (admits(tokens, tokenOf(request))) return true;
      response.setHeader('WWW-Authenticate', 'Bearer');
      throw new UnauthorizedException('Send the token as "Authorization: Bearer <token>".');
    },
  };
}

/** A site can point its own name at 127.0.0.1, and its pages are then of our origin. Their requests still carry that name. */
export function namesLoopback({ headers: { host = '' } }: IncomingMessage): boolean {
  return isLoopback(host.replace(/:\d+$/, '').replace(/^\[(.*)\]$/, '$1'));
}

export function refuseOtherHosts(request: IncomingMessage, response: ServerResponse, next: () => void): void {
  if (namesLoopback(request)) return next();
  const message = 'Without server.token, the Host must be localhost or a loopback address.';
  response
    .writeHead(403, { 'Content-Type': 'application/json' })
    .end(JSON.stringify({ statusCode: 403, message }));
}
