// `nestjs-ringside/gateway`: topics for clients outside the process. It loads none of Nest's optional packages.
export type { GatewayAccess } from './connection.js';
export type { StreamEvent } from './event-iterator.js';
export { RingsideGateway, type RingsideGatewayOptions } from './gateway.js';
export type { Access, Grant } from './grant.js';
export { RingsideSse, type RingsideSseDecorator, type RingsideSseOptions } from './sse.js';
export { RingsideStreams, type StreamOptions } from './streams.js';
