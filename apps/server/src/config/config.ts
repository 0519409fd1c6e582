import { BlockList, isIP } from 'node:net';
import type { Grant, RingsideGatewayOptions } from 'nestjs-ringside/gateway';
import { redisStreams } from 'nestjs-ringside/redis';
import { readComponents, type Components, type Listed } from './components.js';
import { choices, Field, isMapping } from './field.js';
import type { ConfigFile } from './file.js';
import { TYPES, type Types } from './types.js';

/** A section that is there only if the file has it. */
interface Section {
  readonly field: Field;
  /** Any of these lets a request in. With none, every request is. */
  readonly tokens: readonly string[];
}

export interface Clients extends Section {
  readonly topics: ReadonlyMap<string, Listed<Grant>>;
  readonly origins: RingsideGatewayOptions['origins'];
}

export interface Config {
  readonly root: Field;
  readonly host: string;
  readonly port: number;
  readonly token: string | undefined;
  readonly components: Components;
  /** Only the server is given it, so that a rehearsal stays in the process. */
  readonly cluster: ReturnType<typeof redisStreams> | undefined;
  readonly clients: Clients | undefined;
  readonly ingest: Section | undefined;
  readonly management: (Section & { readonly types: Types }) | undefined;
}

const MIN_TOKEN_LENGTH = 16;

export function isLoopback(host: string): boolean {
  const loopback = new BlockList();
  loopback.addSubnet('127.0.0.0', 8);
  loopback.addAddress('::1', 'ipv6');
  const version = isIP(host);
  return version === 0
    ? host.toLowerCase() === 'localhost'
    : loopback.check(host, version === 4 ? 'ipv4' : 'ipv6');
}

/** An empty one is none, so that `${TOKEN:-}` works. */
function tokenOf(field: Field): string | undefined {
  const { value } = field;
  if (value === undefined || value === '') return undefined;
  // YAML reads a token that starts with one of these as a comment or an anchor, which would leave its routes open.
  if (value === null)
    field.fail(`${field.label} has no value. If it starts with "#" or "&", put it in quotes.`);
  if (typeof value === 'string' && value.length >= MIN_TOKEN_LENGTH && /^[!-~]+$/.test(value)) return value;
  return field.expected(`text of at least ${MIN_TOKEN_LENGTH} ASCII characters, with no spaces`);
}

function portOf(field: Field): number {
  const given = field.value ?? 3000;
  const isPort = (typeof given === 'number' || typeof given === 'string') && /^\d+$/.test(String(given));
  return isPort && Number(given) <= 65_535 ? Number(given) : field.expected('a whole number from 0 to 65535');
}

function grantsOf(list: Field): Clients['topics'] {
  const grants = new Map<string, Listed<Grant>>();
  for (const field of list.list()) {
    const isLimited = isMapping(field.value);
    if (isLimited) field.only(['name', 'where', 'columns']);
    const name = (isLimited ? field.at('name') : field).text();
    if (grants.has(name)) field.fail(`Topic "${name}" is listed twice.`);
    const [where, columns] = [field.at('where'), field.at('columns')];
    // A limit whose value has been left out must not grant everything.
    if (where.value === null) where.expected('a filter');
    if (columns.value !== undefined && columns.list().length === 0) columns.expected('a list of columns');
    const made = {
      where: where.value,
      columns: columns.isGiven ? columns.list().map((each) => each.text()) : undefined,
    };
    grants.set(name, { field, made: made as Grant });
  }
  return grants;
}

function allowedTypes(field: Field): Types {
  field.only(Object.keys(TYPES));
  const kinds = Object.entries(TYPES).map(([kind, factories]) => {
    const known = Object.keys(factories);
    const names = field
      .at(kind)
      .list()
      .map((type) =>
        known.includes(type.text())
          ? type.text()
          : type.fail(`Unknown type "${type.text()}". ${choices(type.text(), known)}`),
      );
    return [kind, Object.fromEntries(names.map((name) => [name, factories[name]]))];
  });
  return Object.fromEntries(kinds) as Types;
}

function clusterOf(field: Field): Config['cluster'] {
  if (field.value === undefined) return undefined;
  // A section whose keys have been left out must not leave each replica on its own.
  if (field.value === null) field.expected('a mapping with "url" and "prefix"');
  return field.delegate([], (options) => redisStreams(options));
}

export function readConfig(file: ConfigFile): Config {
  const root = new Field(file);
  if (!root.isGiven) root.fail('The file is empty.');
  const components = readComponents(root, ['server', 'cluster', 'clients', 'ingest', 'management']);
  const [server, clients, ingest, management] = ['server', 'clients', 'ingest', 'management'].map((key) =>
    root.at(key),
  );
  server.only(['host', 'port', 'token']);
  const host = server.at('host').isGiven ? server.at('host').text() : '127.0.0.1';
  const token = tokenOf(server.at('token'));
  if (!token && !isLoopback(host))
    server
      .at('host')
      .fail('Off loopback the server needs a token. Set server.token, to ${RINGSIDE_TOKEN} for example.');
  const sectionOf = (field: Field): Section => ({
    field,
    tokens: [token, tokenOf(field.at('token'))].filter((each) => each !== undefined),
  });
  const isManaged = management.isGiven && management.value !== false;
  if (isMapping(management.value)) management.only(['types']);
  else if (isManaged && management.value !== true)
    management.expected('true, false, or a mapping with "types"');
  return {
    root,
    host,
    port: portOf(server.at('port')),
    token,
    components,
    cluster: clusterOf(root.at('cluster')),
    clients: clients.isGiven
      ? {
          ...sectionOf(clients),
          topics: grantsOf(clients.at('topics')),
          origins: clients.at('origins').value as Clients['origins'],
        }
      : undefined,
    ingest: ingest.isGiven ? sectionOf(ingest) : undefined,
    management: isManaged
      ? { ...sectionOf(management), types: allowedTypes(management.at('types')) }
      : undefined,
  };
}
