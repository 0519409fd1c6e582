import { RingsideError } from '../../../data/src/index.js';
import type { Logger } from '../../../delivery/src/index.js';
import type { Catalog } from '../catalog.js';
import type { Membership } from '../cluster.js';
import type { Lifecycle } from '../component.js';
import type { Feeders } from '../connectors/feeders.js';
import type { Builder } from '../statements/builder.js';
import type { Views } from '../views/views.js';
import type { Assembler } from './assembler.js';
import type { ComponentEvents } from './events.js';

export interface ControlServices {
  readonly app: Lifecycle;
  readonly catalog: Catalog;
  readonly builder: Builder;
  readonly deployer: Views;
  readonly cluster: Membership | undefined;
  readonly assembler: Assembler;
  readonly feeders: Feeders;
  readonly events: ComponentEvents;
  readonly logger: Logger;
  /** How long a component may take to stop. */
  readonly grace: number;
}

export function assertOpen(owner: string, { app: { state } }: ControlServices): void {
  if (state !== 'starting' && state !== 'running')
    throw new RingsideError('CLOSED', `${owner}: the app is closing.`);
}

export function assertViewsCanStop(owner: string, { cluster }: ControlServices): void {
  if (!cluster) return;
  const message = `${owner}: a view of a cluster runs for all its replicas, so one of them cannot stop it. Remove it instead.`;
  throw new RingsideError('TOPIC_IN_USE', message);
}
