import type { Server } from 'node:http';
import type { Socket } from 'node:net';
import type { Ledger } from './checks/ledger.js';
import type { Random } from './random.js';

/** Does to the server's connections what a bad network would. */
export class Network {
  private readonly sockets = new Map<Socket, number>();
  private connections = 0;
  private clogged: Socket[] = [];

  constructor(
    server: Server,
    private readonly random: Random,
    private readonly ledger: Ledger,
  ) {
    server.on('connection', (socket) => {
      this.sockets.set(socket, this.connections++);
      socket.once('close', () => this.sockets.delete(socket));
    });
  }

  cutOne(): void {
    if (this.sockets.size === 0) return;
    const socket = this.random.pick([...this.sockets.keys()]);
    if (this.random.below(2) === 0) socket.destroy();
    else socket.resetAndDestroy();
    this.sockets.delete(socket);
    this.ledger.count('connections cut');
  }

  /** A third, in turn, take no more bytes. Loopback would take megabytes from a client that had only stopped reading. */
  clog(round: number): void {
    this.clogged = [...this.sockets].filter(([, n]) => n % 3 === round % 3).map(([socket]) => socket);
    for (const socket of this.clogged) socket.cork();
    this.ledger.count('clients stalled', this.clogged.length);
  }

  clear(): void {
    for (const socket of this.clogged.splice(0)) socket.uncork();
  }
}
