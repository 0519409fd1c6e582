import { ESTABLISH, LOCATE, RECORD } from './lua/directory.js';
import { RedisSpace, type Access } from './redis-space.js';
import type { DeadLetter, Directory, Lease, Report, SpaceState } from './store.js';

export class RedisDirectory implements Directory {
  private readonly space: RedisSpace;

  constructor(access: Access, prefix: string) {
    this.space = new RedisSpace(access, prefix, false);
  }

  async report(report: Report): Promise<SpaceState> {
    return (await this.space.report(report)).state;
  }

  watch(listener: (head: number | undefined) => void): () => void {
    return this.space.watch(listener);
  }

  async locate(topics: readonly string[], proposal: string): Promise<string[]> {
    const [, streams] = await this.space.change(LOCATE, ['topics'], { topics, proposal });
    return (streams as Buffer[]).map(String);
  }

  async record(
    { name, token }: Lease,
    value: string,
    dead?: { group: string; letters: readonly DeadLetter[]; max: number },
  ): Promise<boolean> {
    const keys = dead ? ['values', `dead:${dead.group}`] : ['values'];
    const letters = dead?.letters.map((letter) => Object.entries(letter).flat()) ?? [];
    const request = { lease: { name, token }, value, letters, max: dead?.max };
    return (await this.space.change(RECORD, keys, request))[1] === 1;
  }

  async establish(name: string, value: string): Promise<string> {
    return String((await this.space.change(ESTABLISH, ['values'], { name, value }))[1]);
  }
}
