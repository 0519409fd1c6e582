export { grpcReaction, type GrpcReactionOptions } from './grpc-reaction.js';
export { grpcSource, type GrpcSourceOptions } from './grpc-source.js';
export type { BatchReaction } from '../outbound/delivery.js';
