// `nestjs-ringside/gateway`: topics for clients outside the process. It loads none of Nest's optional packages.
export type { GatewayAccess } from './connection.js';
export type { RemoteEvent } from './frames/event-encoding.js';
export { RingsideGateway, type RingsideGatewayOptions } from './gateway.js';
export type { Access, Grant } from './grant.js';
export { RingsideSse, type RingsideSseDecorator, type RingsideSseOptions } from './sse.js';
export { RemoteSubscriptions, type RemoteOptions } from './remote-subscriptions.js';
