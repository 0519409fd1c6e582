// Runs under the app's Jest or Vitest, so it uses only the globals that both have.
import { Test } from '@nestjs/testing';
import { Ringside } from 'nestjs-ringside';
import { RingsideTesting, RingsideTestingModule } from 'nestjs-ringside/testing';
import { AppModule, Orders } from './example.js';

it('calls the handler of a view that runs on a worker thread', async () => {
  const { log } = console;
  const printed: unknown[] = [];
  console.log = (line) => printed.push(line);
  const app = await (await Test.createTestingModule({ imports: [AppModule] }).compile()).init();
  try {
    await app.get(Orders).place(1, '19.99');
    await app.get(Orders).place(2, '5.01');
    await app.get(Ringside).settled();
    expect(printed.at(-1)).toBe('Revenue: 25.00');
    expect(typeof app.get(Ringside).status().views[0].thread).toBe('number');
  } finally {
    console.log = log;
    await app.close();
  }
}, 60_000);

it('collects changes with the testing module', async () => {
  const imports = [AppModule, RingsideTestingModule];
  const app = await (await Test.createTestingModule({ imports }).compile()).init();
  try {
    const changes = app.get(RingsideTesting).collect('revenue');
    await app.get(Orders).place(1, '19.99');
    await app.get(RingsideTesting).settled();
    expect(changes.at(-1)?.row).toEqual({ total: '19.99' });
  } finally {
    await app.close();
  }
}, 60_000);
