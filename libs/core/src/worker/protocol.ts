import type { ErrorCode, SchemaSpec, TopicRef } from '../../../data/src/index.js';
import type { History } from '../../../delivery/src/index.js';
import type { DispatcherSettings, Link } from '../../../threads/src/index.js';
import type { ResolvedSettings } from '../settings.js';
import type { ConnectorContext } from '../connectors/connector.js';

export interface TopicSetup {
  readonly schema: SchemaSpec;
  readonly settings: ResolvedSettings;
}

export interface WorkerSetup {
  readonly role: 'connector';
  /** Starts error messages. */
  readonly owner: string;
  readonly module: string;
  readonly data: unknown;
  readonly resumeFrom: string | undefined;
  readonly cluster: ConnectorContext['cluster'];
  /** Whether a write resolves only once the cluster has stored it. */
  readonly confirms: boolean;
  readonly unloaded: readonly string[];
  readonly sources: readonly TopicSetup[];
  /** Whether the module takes an array of sources. */
  readonly asArray: boolean;
  readonly dispatcher: DispatcherSettings;
  readonly link: Link;
  /** Shared: how many of the app's messages lie in the port. */
  readonly unread: Int32Array;
}

export type Joined = {
  readonly type: 'joined';
  readonly id: number;
  readonly link: Link;
  readonly history: History;
} & TopicSetup;
export type Refused = {
  readonly type: 'refused';
  readonly id: number;
  readonly code: ErrorCode;
  readonly message: string;
};

export interface Failure {
  readonly code: ErrorCode;
  readonly message: string;
}

export type ToWorker =
  // Writes to the `held` sources wait for a bootstrap that is being stopped too.
  | { readonly type: 'stop'; readonly held: readonly string[] }
  | { readonly type: 'message'; readonly body: unknown }
  | { readonly type: 'processed'; readonly offset: string }
  // Answers a `confirm`.
  | { readonly type: 'confirmed'; readonly failure: Failure | undefined }
  // The lease is gone, so writes that wait for room would wait in vain.
  | { readonly type: 'lost'; readonly failure: Failure }
  | Joined
  | Refused;

export type FromWorker =
  | { readonly type: 'started' | 'listening' | 'returned' | 'confirm' | 'anchored' }
  | { readonly type: 'log'; readonly text: string; readonly stack?: string }
  | { readonly type: 'warn'; readonly text: string }
  | { readonly type: 'anchor'; readonly offset: string }
  | { readonly type: 'join'; readonly id: number; readonly topic: TopicRef }
  | { readonly type: 'leave'; readonly id: number };
