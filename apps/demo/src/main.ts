import { Logger } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { RingsideServer } from 'nestjs-ringside';
import { AppModule } from './app.module.js';

const app = await NestFactory.create(AppModule, { forceCloseConnections: true });
app.connectMicroservice({ strategy: app.get(RingsideServer) });
await app.startAllMicroservices();
await app.listen(Number(process.env.PORT ?? 3000), '127.0.0.1');
const url = `${await app.getUrl()}/flights`;
new Logger('Demo').log(
  `Late flights stream at ${url}/late. See also ${url}/worst and ${url}/hours. Ctrl-C stops.`,
);

// Under npm, Ctrl-C arrives twice: from the terminal, and passed on by npm.
let closing: Promise<void> | undefined;
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => void (closing ??= app.close()));
