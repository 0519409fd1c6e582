import { isIPv4 } from 'node:net';
import { join } from 'node:path';
import type * as GrpcJs from '@grpc/grpc-js';
import type * as ProtoLoader from '@grpc/proto-loader';
import { loadPeer } from '../../../core/src/peer.js';
import directory from './directory.cjs';

export type Grpc = typeof GrpcJs;

const PACKAGES = '@grpc/grpc-js @grpc/proto-loader';

/** The library, and one service of the published .proto. */
export function loadService(
  owner: string,
  name: 'Ingest' | 'Receiver',
): { grpc: Grpc; service: GrpcJs.ServiceDefinition } {
  const grpc = loadPeer<Grpc>(owner, '@grpc/grpc-js', PACKAGES);
  const loader = loadPeer<typeof ProtoLoader>(owner, '@grpc/proto-loader', PACKAGES);
  const file = join(directory, '../../../../../proto/ringside.proto');
  const definitions = loader.loadSync(file, { longs: String, oneofs: true, arrays: true });
  return { grpc, service: definitions[`ringside.v1.${name}`] as GrpcJs.ServiceDefinition };
}

export function isLoopback(host: string): boolean {
  return host === 'localhost' || host === '::1' || (isIPv4(host) && host.startsWith('127.'));
}
