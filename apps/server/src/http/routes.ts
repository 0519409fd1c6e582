import type { DynamicModule, Type } from '@nestjs/common';
import { RingsideIngestModule, RingsideManagementModule } from 'nestjs-ringside';
import type { Config } from '../config/config.js';
import type { Field } from '../config/field.js';
import { tokenGuard } from './access.js';
import { clientClasses } from './clients.js';
import { ProbesController } from './probes.controller.js';

export interface Routes {
  readonly imports: DynamicModule[];
  readonly controllers: Type[];
  readonly gateway: Type | undefined;
}

/** The router would refuse some paths only at the start, and let others hide a route of the server's own. */
function checkPath(field: Field): void {
  if (!field.isGiven) return;
  if (!/^[\w./~-]+$/.test(field.text())) field.expected('a path without parameters, such as "api/ingest"');
  const taken = /^\/*(ringside|live|health)(\/|$)/i.exec(field.text())?.[1];
  if (taken) field.fail(`The server keeps /${taken.toLowerCase()} for its own routes. Pick another path.`);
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
    checkPath(field.at('path'));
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
    if (!field.at('sources').isGiven) field.at('sources').expected('a list of the sources to post to');
  }
  const live = clients && clientClasses(clients);
  if (clients?.field.at('topics').isGiven === false)
    clients.field.at('topics').expected('a list of the topics to serve');
  return {
    imports,
    controllers: [ProbesController, ...(live ? [live.controller] : [])],
    gateway: live?.gateway,
  };
}
