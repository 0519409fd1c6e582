// test/postgres-tutorial.spec.ts runs the whole tutorial, with Postgres and a browser. This adds the types.
import { RingsideModule } from 'nestjs-ringside';
import { boot, expect } from '../../rig.js';
import { orders, revenue } from './topics.js';

notTried('CREATE TABLE', "The tutorial's own suite runs it.");
notTried('UPDATE "order"', "The tutorial's own suite runs it.");
notTried('// page/dashboard.js', "The tutorial's own suite runs it.");
notTried('<!-- public/index.html', "The tutorial's own suite runs it.");
notTried('npx esbuild', "The tutorial's own suite bundles the page and starts the app.");
notTried('npm install', 'It needs the registry.');

const root = RingsideModule.forRoot({ sources: [orders], views: [revenue], workers: 0 });
const { ringside, subs } = await boot({ imports: [root] });
await ringside.source(orders).push([true, false].map((paid, id) => ({ id, region: 'us', total: 80, paid })));
await ringside.settled();
expect((await subs.snapshot(revenue)).rows).toEqual([{ region: 'us', total: '80.00', orders: 1 }]);
