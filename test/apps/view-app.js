import { Ringside, SubscriptionService } from 'nestjs-ringside';
import { startApp } from './plain-app.js';

// It never closes the app, and nothing but the view's thread is left to keep the process up.
const app = await startApp({
  workers: 1,
  sql: `CREATE SOURCE s (at TIMESTAMP DEFAULT now());
        CREATE VIEW v AS SELECT count(*) FROM s WHERE at > now() - INTERVAL '1 hour'`,
});
app.get(SubscriptionService).onChange('v', ({ row }) => console.log(row.count));
await app.get(Ringside).source('s').push([{}, {}]);
