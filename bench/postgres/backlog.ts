import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from 'pg';
import type { Cluster } from '../../test/postgres-cluster.js';

/** Keeps rows from a reader while they are written, so that it starts on a whole backlog. */
export interface Backlog {
  /** Where the reader connects. */
  readonly url: string;
  /** Runs `write`, and gives the function that lets its rows through. */
  hold(sender: number, write: () => Promise<void>): Promise<() => void>;
  close(): void;
}

/** The rows wait in the server's log, so reading them includes the server's own decoding. */
export function inServer(cluster: Cluster): Backlog {
  return {
    url: cluster.url(),
    async hold(sender, write) {
      process.kill(sender, 'SIGSTOP');
      const release = (): void => void process.kill(sender, 'SIGCONT');
      await write().catch((error: unknown) => {
        release();
        throw error;
      });
      return release;
    },
    close() {},
  };
}

/** The rows wait in a relay, as the server has sent them, so reading them is the client's work alone. */
export async function inRelay(cluster: Cluster, client: Client): Promise<Backlog> {
  let held: Buffer[] | undefined;
  let reader: Socket | undefined;
  const relay = createServer({ noDelay: true }, (near) => {
    const far = connect({ port: cluster.port, host: '127.0.0.1', noDelay: true });
    near.once('data', (startup: Buffer) => {
      if (startup.includes('replication')) reader = near;
    });
    near.on('error', () => far.destroy()).pipe(far);
    far.on('error', () => near.destroy()).on('end', () => near.end());
    far.on('data', (chunk: Buffer) => (held && near === reader ? held.push(chunk) : near.write(chunk)));
  });
  await once(relay.listen(0, '127.0.0.1'), 'listening');
  return {
    url: cluster.url().replace(`:${cluster.port}`, `:${(relay.address() as AddressInfo).port}`),
    async hold(sender, write) {
      const chunks: Buffer[] = (held = []);
      (await inServer(cluster).hold(sender, write))();
      const behind = 'SELECT 1 FROM pg_stat_replication WHERE sent_lsn < pg_current_wal_flush_lsn()';
      while ((await client.query(behind)).rowCount !== 0) await sleep(50);
      const whole = Buffer.concat(chunks.splice(0));
      return () => {
        held = undefined;
        for (const chunk of [whole, ...chunks]) reader?.write(chunk);
      };
    },
    close: () => void relay.close(),
  };
}
