import { defineSource, Ringside, SubscriptionService } from 'nestjs-ringside';
import { startApp } from './plain-app.js';

const times = defineSource('times', { columns: { at: 'timestamp', day: 'date' } });
const app = await startApp({ sources: [times] });
// This time does not exist in Los Angeles, where the clocks went forward over it.
await app.get(Ringside).source(times).push({ at: '2024-03-10T02:30:00.000010', day: '2024-03-10' });
const { rows } = await app.get(SubscriptionService).snapshot(times);
console.log(JSON.stringify({ offset: new Date(0).getTimezoneOffset(), ...rows[0] }));
await app.close();
