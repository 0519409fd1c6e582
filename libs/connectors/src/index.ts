export { applicationBootstrap } from './application/application-bootstrap.js';
export { fileBootstrap } from './file/file-bootstrap.js';
export { fileSource, type FileSourceOptions } from './file/file-source.js';
export type { FileOptions as FileBootstrapOptions } from './file/options.js';
export { mockSource, type MockSourceOptions } from './mock/mock-source.js';
export { noBootstrap } from './none/no-bootstrap.js';
export { remoteBootstrap, type RemoteBootstrapOptions } from './remote/remote-bootstrap.js';
export { logReaction, type LogReactionOptions } from './log/log-reaction.js';
export { webhookReaction, type WebhookReactionOptions } from './webhook/webhook-reaction.js';
