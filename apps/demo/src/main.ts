import type { IncomingMessage, ServerResponse } from 'node:http';
import { fileURLToPath } from 'node:url';
import { Logger } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import type { NestExpressApplication } from '@nestjs/platform-express';
import { WsAdapter } from '@nestjs/platform-ws';
import { AppModule } from './app.module.js';
import { closeOnSignal } from './close-on-signal.js';

// Trusted Types make the browser refuse any string that is assigned as markup.
const CONTENT_SECURITY_POLICY =
  "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

const app = await NestFactory.create<NestExpressApplication>(AppModule);
app.useWebSocketAdapter(new WsAdapter(app));
app.use((_: IncomingMessage, response: ServerResponse, next: () => void) => {
  response.setHeader('Content-Security-Policy', CONTENT_SECURITY_POLICY);
  next();
});
app.useStaticAssets(fileURLToPath(new URL('./public', import.meta.url)));
closeOnSignal(app);
await app.listen(Number(process.env.PORT ?? 3000), '127.0.0.1');

new Logger('Demo').log(`The flight board is at ${await app.getUrl()}/ (Ctrl-C stops it)`);
