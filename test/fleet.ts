import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';

const APP = fileURLToPath(new URL('./apps/replica-app.js', import.meta.url));

/** Tries until `check` no longer throws, and gives its result. */
export async function eventually(check, patience = 30_000) {
  for (const deadline = Date.now() + patience; ; await sleep(50)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

/** One process of apps/replica-app.js. */
class Replica {
  readonly started: Promise<unknown>;
  private readonly child;
  private readonly exited: Promise<unknown>;
  private readonly answers = new Map();
  private output = '';
  private asked = 0;

  constructor(
    readonly name: string,
    private readonly journal: string,
    settings,
  ) {
    writeFileSync(journal, '');
    this.child = fork(APP, [JSON.stringify({ name, journal, ...settings })], { execArgv: [], silent: true });
    for (const stream of [this.child.stdout, this.child.stderr])
      stream.on('data', (text) => (this.output += text));
    this.child.on('message', (answer) => this.answers.get(answer.id)(answer));
    this.exited = once(this.child, 'exit');
    this.started = this.answer(0, 'start');
  }

  /** The lines of its journal that are of these kinds, oldest first. */
  notes(...kinds: string[]) {
    const lines = readFileSync(this.journal, 'utf8').split('\n').slice(0, -1);
    return lines
      .filter((line) => kinds.some((kind) => line.startsWith(`["${kind}"`)))
      .map((line) => JSON.parse(line));
  }

  ask(command: string, ...args) {
    this.child.send({ id: ++this.asked, command, args }, () => undefined);
    return this.answer(this.asked, command);
  }

  signal(signal: NodeJS.Signals) {
    this.child.kill(signal);
  }

  /** Gives its exit code, the signal that ended it, and what it printed. */
  async end(signal: NodeJS.Signals) {
    this.signal(signal);
    const timer = setTimeout(() => this.signal('SIGKILL'), 30_000);
    const result = await this.exited.finally(() => clearTimeout(timer));
    return [...result, this.output];
  }

  private answer(id: number, command: string) {
    let timer;
    return new Promise((resolve, reject) => {
      const fail = (reason) => reject(new Error(`${this.name}, asked to ${command}: ${reason}`));
      timer = setTimeout(() => fail(`no answer. ${this.notes('logged').join('\n')}`), 40_000);
      this.answers.set(id, ({ result, error }) => (error ? fail(error) : resolve(result)));
      void this.exited.then(() => fail(`it has exited. ${this.output}`));
    }).finally(() => clearTimeout(timer));
  }
}

/** The processes of one cluster. */
export class Fleet {
  /** Those that have ended, too. */
  readonly all: Replica[] = [];
  live: Replica[] = [];
  private readonly folder = mkdtempSync(join(tmpdir(), 'ringside-fleet-'));

  constructor(private readonly settings) {}

  async start() {
    const name = `replica${this.all.length + 1}`;
    const replica = new Replica(name, join(this.folder, name), this.settings);
    this.all.push(replica);
    await replica.started;
    this.live.push(replica);
    return replica;
  }

  end(replica: Replica, signal: NodeJS.Signals) {
    this.live = this.live.filter((other) => other !== replica);
    return replica.end(signal);
  }

  holderOf(lease: string, among = this.live): Promise<Replica> {
    return eventually(async () => {
      for (const replica of among) if ((await replica.ask('status')).leases.includes(lease)) return replica;
      throw new Error(`No replica has the lease of ${lease}.`);
    });
  }

  notes(...kinds: string[]) {
    return this.all.flatMap((replica) => replica.notes(...kinds));
  }

  async stop() {
    await Promise.all(this.all.map((replica) => replica.end('SIGKILL')));
    rmSync(this.folder, { recursive: true, force: true });
  }
}
