import type { DynamicModule, Type } from '@nestjs/common';
import { RingsideIngestModule, RingsideManagementModule } from 'nestjs-ringside';
import type { Config } from '../config/config.js';
import { tokenGuard } from './access.js';
import { clientClasses } from './clients.js';
import { ProbesController } from './probes.controller.js';

export interface Routes {
  readonly imports: DynamicModule[];
  readonly controllers: Type[];
  readonly gateway: Type | undefined;
}

/** Making them checks their options, and opens nothing. */
export function routesOf({ clients, ingest, management }: Config): Routes {
  const imports: DynamicModule[] = [];
  if (management)
    imports.push(
      RingsideManagementModule.register({ guards: [tokenGuard(management.tokens)], types: management.types }),
    );
  if (ingest) {
    const { field, tokens } = ingest;
    const sources = field
      .at('sources')
      .list()
      .map((name) => name.text());
    if (field.at('guards').value !== undefined)
      field.at('guards').fail('Unknown key "guards". Use "token".', 'key');
    imports.push(
      field.delegate(['sources', 'token'], (options) =>
        RingsideIngestModule.register({ ...options, sources, guards: [tokenGuard(tokens)] }),
      ),
    );
  }
  const live = clients && clientClasses(clients);
  return {
    imports,
    controllers: [ProbesController, ...(live ? [live.controller] : [])],
    gateway: live?.gateway,
  };
}
