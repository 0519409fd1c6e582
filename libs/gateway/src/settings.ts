import { integer, period, type Duration, type Parsed } from '../../data/src/index.js';

export interface ConnectionOptions {
  /** How much may wait in the process for one client before nothing more is encoded for it. Default 1 MiB. */
  readonly maxBufferedBytes?: number;
  /** How often a quiet client hears from the server. One that takes nothing for three of these is dropped. Default 15 s. */
  readonly heartbeat?: Duration;
}

export const CONNECTION_RULES = { maxBufferedBytes: integer(1), heartbeat: period };

export type ConnectionSettings = Required<Parsed<typeof CONNECTION_RULES>>;

export const DEFAULT_CONNECTION: ConnectionSettings = { maxBufferedBytes: 2 ** 20, heartbeat: 15_000 };

/** The heartbeats that a client may let pass with no sign of life. */
export const PATIENCE = 3;
