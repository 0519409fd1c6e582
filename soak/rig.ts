import type { Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { INestApplication } from '@nestjs/common';
import { Ringside, SubscriptionRegistry, SubscriptionService } from 'nestjs-ringside';
import { createApp } from './app.js';
import { Audience } from './audience.js';
import type { Ledger } from './checks/ledger.js';
import { CheckedLog } from './checks/log.js';
import { ClientsProcess } from './clients/process.js';
import type { Surroundings } from './follower.js';
import { Handlers } from './handlers.js';
import { Killer } from './killer.js';
import { Model } from './model.js';
import { Network } from './network.js';
import { PassingViews } from './passing-views.js';
import { Random } from './random.js';
import { newDials, type WorkerData } from './workers/dials.js';
import { Workload, type Plan } from './workload.js';
import { Writers } from './writers.js';

/** The running app, and all that acts on it or watches it. */
export interface Rig extends Surroundings {
  readonly app: INestApplication;
  readonly ringside: Ringside;
  readonly workers: Readonly<Record<'devices' | 'readings', WorkerData>>;
  readonly random: Random;
  readonly log: CheckedLog;
  readonly model: Model;
  readonly writers: Writers;
  readonly handlers: Handlers;
  readonly audience: Audience;
  readonly passingViews: PassingViews;
  readonly clients: ClientsProcess;
  readonly network: Network;
  readonly killer: Killer;
}

export async function startRig(plan: Plan, ledger: Ledger): Promise<Rig> {
  const workload = new Workload(plan);
  const random = new Random(plan.seed, 1);
  const log = new CheckedLog(ledger);
  const workers = { devices: { plan, dials: newDials() }, readings: { plan, dials: newDials() } };
  const killer = new Killer(workers, log, ledger);
  const handlers = new Handlers(workload, ledger);
  const clients = new ClientsProcess(ledger);

  const app = await createApp(workers, handlers, log);
  const server = app.getHttpServer() as Server;
  const network = new Network(server, random, ledger);
  await app.listen(0, '127.0.0.1');
  await clients.ask({ type: 'connect', plan, port: (server.address() as AddressInfo).port });
  await killer.untilSourcesRun();

  const ringside = app.get(Ringside);
  const around: Surroundings = {
    subs: app.get(SubscriptionService),
    registry: app.get(SubscriptionRegistry),
    workload,
    ledger,
    sequenceOf: (topic) => ringside.metrics().topics.find(({ name }) => name === topic)!.sequence,
  };
  const audience = new Audience(around, random);
  const passingViews = new PassingViews(ringside, audience, random, ledger);
  await passingViews.fill();
  const writers = new Writers(ringside, Object.values(workers), workload, ledger);
  const model = new Model(workload);
  return {
    ...around,
    ...{ app, ringside, workers, random, log, model, writers, handlers },
    ...{ audience, passingViews, clients, network, killer },
  };
}
