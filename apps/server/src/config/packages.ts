import { extname } from 'node:path';
import type { Config } from './config.js';
import type { Field } from './field.js';

const OF_TYPE: Partial<Record<string, string[]>> = {
  postgres: ['pg'],
  grpc: ['@grpc/grpc-js', '@grpc/proto-loader'],
  redis: ['ioredis'],
  remote: ['ws'],
};
const OF_FORMAT: Partial<Record<string, string[]>> = {
  csv: ['csv-parse'],
  tsv: ['csv-parse'],
  json: ['@streamparser/json'],
};

function formatOf(file: Field): string {
  const format = file.at('format');
  return format.isGiven ? format.text() : extname(file.at('path').text()).slice(1).toLowerCase();
}

/** The optional packages that it takes to serve a file, so that one command can install them all. */
export function packagesOf({ clients, cluster, components }: Config): string[] {
  const { connectors, bootstrap, reactions } = components;
  const names = [
    '@nestjs/platform-express',
    ...(cluster ? ['ioredis'] : []),
    ...(clients ? ['@nestjs/websockets', '@nestjs/platform-ws'] : []),
    ...[...connectors, ...bootstrap, ...reactions].flatMap(
      ({ type, field }) => (type === 'file' ? OF_FORMAT[formatOf(field)] : OF_TYPE[type]) ?? [],
    ),
  ];
  return [...new Set(names)];
}
