import type { RingsideManagementOptions } from 'nestjs-ringside';
import {
  fileBootstrap,
  fileSource,
  logReaction,
  mockSource,
  noBootstrap,
  remoteBootstrap,
  webhookReaction,
} from 'nestjs-ringside/connectors';
import { grpcReaction, grpcSource } from 'nestjs-ringside/grpc';
import { postgresBootstrap, postgresSource } from 'nestjs-ringside/postgres';
import { redisSource } from 'nestjs-ringside/redis';

export type Types = Required<NonNullable<RingsideManagementOptions['types']>>;

/** The factory for each `type` in a file. */
export const TYPES: Types = {
  connectors: {
    postgres: postgresSource,
    file: fileSource,
    grpc: grpcSource,
    redis: redisSource,
    mock: mockSource,
  },
  bootstrap: { postgres: postgresBootstrap, file: fileBootstrap, remote: remoteBootstrap, none: noBootstrap },
  reactions: { log: logReaction, webhook: webhookReaction, grpc: grpcReaction },
};
