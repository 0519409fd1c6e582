import { fork } from 'node:child_process';
import { once } from 'node:events';
import type { Ledger } from '../checks/ledger.js';
import type { Answer, Order } from './protocol.js';

/** The clients have a process of their own, so that their memory is not the app's. */
export class ClientsProcess {
  private readonly child = fork(new URL('./main.js', import.meta.url), {
    execArgv: [],
    stdio: ['ignore', 2, 2, 'ipc'],
  });
  private readonly exited = new AbortController();

  constructor(private readonly ledger: Ledger) {
    this.child.once('exit', () => this.exited.abort());
    this.child.on('error', (error) => ledger.note('The clients’ process', error.message));
    process.once('exit', () => this.child.kill());
  }

  async ask(order: Order): Promise<Answer> {
    this.child.send(order);
    const [answer] = (await once(this.child, 'message', { signal: this.exited.signal }).catch(() => {
      throw new Error(`The clients’ process exited with ${this.child.exitCode ?? this.child.signalCode}.`);
    })) as [Answer];
    this.ledger.merge('Clients', answer);
    return answer;
  }

  /** Resolves once it has exited by itself. */
  async close(): Promise<void> {
    await this.ask({ type: 'close' });
    this.child.disconnect();
    if (!this.exited.signal.aborted) await once(this.exited.signal, 'abort');
    if (this.child.exitCode !== 0)
      throw new Error(`The clients’ process exited with ${this.child.exitCode}.`);
  }
}
