import type { IncomingMessage } from 'node:http';
import {
  ForbiddenException,
  type CanActivate,
  type ExecutionContext,
  type OnModuleInit,
  type Type,
} from '@nestjs/common';
import { ContextIdFactory, ModuleRef, type ModulesContainer } from '@nestjs/core';
import { isObservable, lastValueFrom } from 'rxjs';
import type { Guard } from './options.js';

/** Browsers carry a user's cookies to other sites, and say so in these headers. Other clients send neither. */
function isFromForeignPage({ headers }: IncomingMessage): boolean {
  const { origin, host = headers[':authority'], 'sec-fetch-site': site } = headers;
  if (site !== undefined) return site !== 'same-origin' && site !== 'none';
  return origin !== undefined && !(URL.canParse(origin) && new URL(origin).host === host);
}

/** Runs the app's guards. `@UseGuards` would make them in our module, where the app's providers cannot be injected. */
export class ManagementGuards implements OnModuleInit {
  private readonly made = new Map<Guard, CanActivate>();

  /** `controller` marks our module among the others. */
  constructor(
    private readonly guards: readonly Guard[],
    private readonly controller: Type,
    private readonly modules: ModulesContainer,
    private readonly moduleRef: ModuleRef,
  ) {}

  async onModuleInit(): Promise<void> {
    const modules = [...this.modules.values()];
    const host = modules.find(({ imports }) =>
      [...imports].some(({ controllers }) => controllers.has(this.controller)),
    );
    const maker = host?.getProviderByKey<ModuleRef>(ModuleRef).instance ?? this.moduleRef;
    for (const guard of this.guards) {
      if (typeof guard !== 'function') this.made.set(guard, guard);
      else if (!modules.some((module) => module.hasProvider(guard)))
        this.made.set(guard, await maker.create(guard));
    }
  }

  async admit(context: ExecutionContext): Promise<boolean> {
    const request = context.switchToHttp().getRequest<IncomingMessage>();
    if (request.method !== 'GET' && request.method !== 'HEAD' && isFromForeignPage(request))
      throw new ForbiddenException('A page from another origin cannot make changes.');
    for (const guard of this.guards) {
      const instance = this.made.get(guard) ?? (await this.provided(guard as Type<CanActivate>, request));
      const answer = await instance.canActivate(context);
      if (!(isObservable(answer) ? await lastValueFrom(answer, { defaultValue: false }) : answer))
        return false;
    }
    return true;
  }

  /** It may be request-scoped. */
  private provided(guard: Type<CanActivate>, request: IncomingMessage): Promise<CanActivate> {
    const id = ContextIdFactory.getByRequest(request);
    this.moduleRef.registerRequestByContextId(request, id);
    return this.moduleRef.resolve(guard, id, { strict: false });
  }
}
