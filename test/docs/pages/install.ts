import { expect } from '../rig.js';

notTried('npm install', 'It needs the registry. `npm run test:install` installs in both ways.');

// `npm run test:install` builds and runs an app with this configuration.
const module = { exports: (options: object): unknown => options };
new Function('module', block('module.exports'))(module);
expect(module.exports({ entry: 'main.ts', target: 'node' })).toMatchObject({
  target: 'node',
  entry: { main: 'main.ts', 'feed.worker': expect.stringMatching(/feed\.worker\.ts$/) },
  output: { filename: expect.stringContaining('[name]') },
});
