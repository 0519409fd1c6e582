import { RingsideModule } from 'nestjs-ringside';
import { boot, expect } from '../rig.js';

example('totalOf');
const { ringside, subs } = await boot({ imports: [RingsideModule.forRoot({ sources: [orders] })] });
example('subs.snapshot');
