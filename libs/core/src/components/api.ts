import type { AnyConnector } from '../connectors/connector.js';
import type { BootstrapProvider } from '../connectors/bootstrap-provider.js';
import type { Class } from '../module-options.js';
import type { TopicSettings } from '../settings.js';

export interface AddOptions {
  /** `false` leaves it `stopped`. */
  readonly start?: boolean;
}

export interface AddSourceOptions extends AddOptions, TopicSettings {
  readonly connector?: AnyConnector | Class<AnyConnector>;
  readonly bootstrap?: BootstrapProvider | Class<BootstrapProvider>;
}

export interface AddViewOptions extends AddOptions, Omit<TopicSettings, 'profile'> {}

export interface CascadeOptions {
  /** Does the same to all that is built on it first, from the far end back. */
  readonly cascade?: boolean;
}
