import type { ApplicationConfig, ModulesContainer } from '@nestjs/core';
import { NestMicroservice } from '@nestjs/microservices';
import { RingsideError } from '../../../core/src/index.js';
import { portOf, type ServerPort } from './server.js';

interface Microservice {
  readonly serverInstance: unknown;
  readonly applicationConfig: ApplicationConfig;
  registerListeners: (this: Microservice) => void;
}

/**
 * Calls back when the microservice that owns `server` registers its listeners, with that microservice's config.
 *
 * Whether app-wide enhancers apply (`inheritAppConfig`, a standalone app, `useGlobalGuards` on the microservice) is
 * in that config alone, and Nest shows it to no transport. Without it we could neither skip the pipeline safely nor
 * report a handler's real error. So the method is wrapped until that one call, and changes nothing of what it does.
 */
function onRegistration(server: unknown, callback: (config: ApplicationConfig) => void): () => void {
  const prototype = NestMicroservice.prototype as unknown as Microservice;
  const original = prototype.registerListeners;
  let listener: typeof callback | undefined = callback;
  const restore = (): void => {
    listener = undefined;
    if (prototype.registerListeners === wrapper) prototype.registerListeners = original;
  };
  function wrapper(this: Microservice): void {
    const notify = this.serverInstance === server ? listener : undefined;
    if (notify) restore();
    original.call(this);
    notify?.(this.applicationConfig);
  }
  prototype.registerListeners = wrapper;
  return restore;
}

/** Knows whether a `RingsideServer` has been connected to this app. */
export class Connection {
  server: ServerPort | undefined;
  /** The enhancers of the server's microservice, known once Nest has initialised it. */
  config: ApplicationConfig | undefined;
  hasOtherTransports = false;
  onChange: (() => void) | undefined;
  private stopWaiting?: () => void;

  constructor(modules: ModulesContainer) {
    modules.getRpcTargetRegistry().subscribe((target) => {
      if (!portOf(target)) this.hasOtherTransports = true;
      else this.adopt(target);
    });
  }

  close(): void {
    this.stopWaiting?.();
  }

  private adopt(target: unknown): void {
    const second = this.server !== undefined;
    const port = portOf(target) as ServerPort;
    port.adopted = true;
    this.server ??= port;
    this.stopWaiting = onRegistration(target, (config) => {
      if (second)
        throw new RingsideError('INVALID_OPTION', 'This app already has a RingsideServer. Connect only one.');
      this.config = config;
      this.onChange?.();
    });
  }
}
