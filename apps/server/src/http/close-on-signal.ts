import type { Server } from 'node:http';
import type { Socket } from 'node:net';
import type { INestApplication } from '@nestjs/common';

/** For a request that is still open when Ringside has closed its own streams, such as an upload that never ends. */
const LAST_REQUESTS_TIMEOUT = 5000;

export function closeOnSignal(app: INestApplication<Server>): void {
  const sockets = new Set<Socket>();
  app.getHttpServer().on('connection', (socket) => {
    sockets.add(socket.once('close', () => sockets.delete(socket)));
  });

  async function close(): Promise<void> {
    const server = app.getHttpServer();
    let deadline = Infinity;
    // Node's server waits for a browser's spare connection, and for one that falls idle after it has stopped listening.
    const sweep = setInterval(() => {
      if (server.listening) return;
      deadline = Math.min(deadline, Date.now() + LAST_REQUESTS_TIMEOUT);
      server.closeIdleConnections();
      for (const socket of sockets) if (socket.bytesRead === 0 || Date.now() > deadline) socket.destroy();
    }, 50);
    await app.close().finally(() => clearInterval(sweep));
  }

  let closing: Promise<void> | undefined;
  // Under npm, Ctrl-C arrives twice: from the terminal, and passed on by npm.
  const onSignal = (): void => void (closing ??= close());
  process.on('SIGINT', onSignal).on('SIGTERM', onSignal);
}
