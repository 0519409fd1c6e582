import type { IncomingMessage } from 'node:http';
import { ForbiddenException, type ExecutionContext, type OnModuleInit, type Type } from '@nestjs/common';
import type { ModulesContainer } from '@nestjs/core';
import type { AppGuards } from '../app-guards.js';
import { foreignOrigin } from '../foreign-origin.js';

/** Browsers carry a user's cookies to other sites, and say so in these headers. Other clients send neither. */
function isFromForeignPage({ headers }: IncomingMessage): boolean {
  const site = headers['sec-fetch-site'];
  if (site !== undefined) return site !== 'same-origin' && site !== 'none';
  return foreignOrigin(headers) !== undefined;
}

/** Refuses a foreign page's changes, and then asks the app's guards. */
export class ManagementGuards implements OnModuleInit {
  constructor(
    private readonly guards: AppGuards,
    private readonly controller: Type,
    private readonly modules: ModulesContainer,
  ) {}

  onModuleInit(): Promise<void> {
    return this.guards.resolve(this.modules, this.controller);
  }

  async admit(context: ExecutionContext): Promise<boolean> {
    const request = context.switchToHttp().getRequest<IncomingMessage>();
    if (request.method !== 'GET' && request.method !== 'HEAD' && isFromForeignPage(request))
      throw new ForbiddenException('A page from another origin cannot make changes.');
    return this.guards.canActivate(context);
  }
}
