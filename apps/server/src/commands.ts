import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { createServer } from 'node:net';
import { dirname } from 'node:path';
import { ConsoleLogger, Logger, Module, type Type } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import type { NestExpressApplication } from '@nestjs/platform-express';
import { RingsideError, RingsideHealthIndicator, RingsideModule } from 'nestjs-ringside';
import { blame } from './config/blame.js';
import { optionsOf } from './config/components.js';
import { readConfig, type Clients, type Config } from './config/config.js';
import { ConfigFile } from './config/file.js';
import { packagesOf } from './config/packages.js';
import { namesLoopback, refuseOtherHosts } from './http/access.js';
import { LIVE_PATH } from './http/clients.js';
import { closeOnSignal } from './http/close-on-signal.js';
import { routesOf, type Routes } from './http/routes.js';
import { installCommand, requirePeers } from './peers.js';
import { checkExposed, Rehearsal } from './rehearsal.js';

const NEST_CONTEXTS = [
  'NestFactory',
  'InstanceLoader',
  'RoutesResolver',
  'RouterExplorer',
  'NestApplication',
  'WebSocketsController',
];

@Module({})
class ServerModule {}

/** Leaves out Nest's account of its own boot, and its copy of an error that fails the boot. */
class ServerLogger extends ConsoleLogger {
  override log(message: unknown, ...rest: unknown[]): void {
    if (!NEST_CONTEXTS.includes(rest.at(-1) as string)) super.log(message, ...rest);
  }

  override error(message: unknown, ...rest: unknown[]): void {
    if (!['ExceptionHandler', 'NestApplication'].includes(rest.at(-1) as string))
      super.error(message, ...rest);
  }
}

async function load(
  path: string,
): Promise<{ file: ConfigFile; config: Config; routes: Routes; unchecked: string[] }> {
  const file = new ConfigFile(path, process.env);
  // So every path is relative to the file: on any thread, and in a management request too.
  process.chdir(dirname(path));
  const config = readConfig(file);
  const routes = routesOf(config);
  return { file, config, routes, unchecked: await new Rehearsal(config).run() };
}

export async function check(path: string): Promise<void> {
  const { config, unchecked } = await load(path);
  console.log(`${path} is valid.`);
  if (config.cluster) unchecked.push('cluster, beyond its options');
  for (const what of [...unchecked, 'whether its address is free']) console.log(`Not checked: ${what}.`);
  const command = installCommand(packagesOf(config));
  if (command) console.log(`To serve it, run \`${command}\`.`);
}

async function decorateGateway(gateway: Type, { token }: Config): Promise<void> {
  const { WebSocketGateway } = await import('@nestjs/websockets');
  const verifyClient = ({ req }: { req: IncomingMessage }): boolean =>
    token !== undefined || namesLoopback(req);
  WebSocketGateway({ path: LIVE_PATH, verifyClient })(gateway);
}

async function admitClients(app: NestExpressApplication, { origins = [] }: Clients): Promise<void> {
  const { WsAdapter } = await import('@nestjs/platform-ws');
  app.useWebSocketAdapter(new WsAdapter(app));
  const origin = typeof origins === 'object' ? origins.map((each) => new URL(each).origin) : '*';
  // Only for event streams: no other origin may read or write through the other routes.
  app.enableCors(({ url }: IncomingMessage, give: (error: null, options: object) => void) =>
    give(null, { origin: url?.startsWith(`${LIVE_PATH}/`) ? origin : false, methods: 'GET' }),
  );
}

async function boot(
  config: Config,
  { imports, controllers, gateway }: Routes,
): Promise<NestExpressApplication> {
  if (gateway) await decorateGateway(gateway, config);
  const module = {
    module: ServerModule,
    imports: [
      RingsideModule.forRoot({ ...optionsOf(config.components), cluster: config.cluster }),
      ...imports,
    ],
    controllers,
    providers: [RingsideHealthIndicator, ...(gateway ? [gateway] : [])],
  };
  const logger = new ServerLogger({ prefix: 'Ringside', colors: process.stdout.isTTY === true });
  const app = await NestFactory.create<NestExpressApplication>(module, { logger, abortOnError: false });
  app.disable('x-powered-by');
  if (!config.token) app.use(refuseOtherHosts);
  if (config.clients) await admitClients(app, config.clients);
  await app.init();
  checkExposed(config, app);
  return app;
}

function refuseAddress({ root }: Config, { code }: NodeJS.ErrnoException): never {
  const key = code === 'EADDRINUSE' || code === 'EACCES' ? 'port' : 'host';
  return root.at('server').at(key).fail(`The server cannot listen on this ${key} (${code}).`);
}

/** Connectors and reactions start before Nest listens, so a second copy of a server would send its changes again before it failed. */
async function tryAddress(config: Config): Promise<void> {
  const trial = createServer((socket) => socket.destroy()).listen(config.port, config.host);
  await once(trial, 'listening').catch((error: Error) => refuseAddress(config, error));
  await once(trial.close(), 'close');
}

export async function serve(path: string): Promise<void> {
  const { file, config, routes } = await load(path);
  requirePeers(packagesOf(config));
  await tryAddress(config);
  const app = await boot(config, routes).catch((error: unknown) => {
    if (!(error instanceof RingsideError) || error.code === 'INVALID_CONFIG') throw error;
    // The others, such as a database that is down, are not the file's fault.
    if (/^(INVALID_(?!FILE)|UNKNOWN_(?!FORMAT)|UNSUPPORTED_|SCHEMA_)/.test(error.code))
      blame(error, config.components);
    throw new RingsideError(error.code, file.secrets.hide(error.message));
  });
  closeOnSignal(app);
  await app.listen(config.port, config.host).catch(async (error: Error) => {
    await app.close();
    refuseAddress(config, error);
  });
  new Logger('Server').log(`Listening at ${await app.getUrl()}`);
}
