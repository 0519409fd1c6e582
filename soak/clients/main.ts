import { Ledger } from '../checks/ledger.js';
import { measureUsage, type Usage } from '../checks/memory.js';
import { Workload } from '../workload.js';
import { Crowd } from './crowd.js';
import type { Answer, Order } from './protocol.js';

const ledger = new Ledger();
let crowd: Crowd | undefined;

async function obey(order: Order): Promise<Usage | undefined> {
  if (order.type === 'measure') return measureUsage();
  if (order.type === 'connect')
    crowd = new Crowd({ port: order.port, workload: new Workload(order.plan), ledger });
  else if (order.type === 'compare') await crowd?.compare(order.expected);
  else crowd?.[order.type]();
  return undefined;
}

// That is where the client reports what it has nobody to tell.
console.error = (...parts: unknown[]) => ledger.note('The client logged', parts.map(String).join(' '));
process.on('warning', (warning) => ledger.note('Node warned', warning.message));
process.on('disconnect', () => crowd?.close());
process.on('message', (order: Order) => {
  void obey(order)
    .catch((error: unknown) => void ledger.note(order.type, (error as Error).message))
    .then((usage) => process.send!({ ...ledger.drain(), usage } satisfies Answer));
});
