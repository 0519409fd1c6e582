import type { Server } from 'node:http';
import type { Socket } from 'node:net';
import type { INestApplication } from '@nestjs/common';

/** Ringside ends its own WebSockets and event streams as the app closes. */
export function closeOnSignal(app: INestApplication<Server>): void {
  const sockets = new Set<Socket>();
  app.getHttpServer().on('connection', (socket) => {
    sockets.add(socket.once('close', () => sockets.delete(socket)));
  });

  let closing: Promise<void> | undefined;
  const close = (): void => {
    // Under npm, Ctrl-C arrives twice: from the terminal, and passed on by npm.
    closing ??= app.close();
    // Browsers open spare connections, and Node's server waits for one that has not sent a request.
    for (const socket of sockets) if (socket.bytesRead === 0) socket.destroy();
  };
  process.on('SIGINT', close).on('SIGTERM', close);
}
