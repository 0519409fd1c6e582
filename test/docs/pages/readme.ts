import { printed } from '../printed.js';
import { boot, defer, expect } from '../rig.js';

const lines = printed(defer);
example('class Orders');
const { app, ringside } = await boot(AppModule);
await app.get(Orders).place(1, '19.99');
await app.get(Orders).place(2, '5.01');
await ringside.settled();
expect(lines).toEqual(['Revenue: 19.99', 'Revenue: 25.00']);

notTried('npm start', 'test/demo.spec.ts runs the demo, and this is the other command');
notTried('npm install path', 'the install tests do it');
