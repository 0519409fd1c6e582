const MAX_PROBLEMS = 20;

/** A run in which one of these never happened has not tested what it claims to. */
const OCCURRENCES = [
  'changes delivered in the app',
  'changes delivered over WebSocket',
  'changes delivered over SSE',
  'replicas compared',
  'subscribers replaced',
  'clients replaced',
  'views replaced',
  'subscribers stalled',
  'writes held up',
  'subscribers told of a gap',
  'subscribers disconnected',
  'callbacks that threw',
  'calls retried',
  'handler errors logged',
  'clients stalled',
  'clients told of a gap',
  'connections cut',
  'clients reconnected',
  'source workers killed',
  'view threads killed',
] as const;

export type Occurrence = (typeof OCCURRENCES)[number];

export interface Entries {
  readonly counts: Record<Occurrence, number>;
  readonly problems: string[];
}

const zeros = () => Object.fromEntries(OCCURRENCES.map((name) => [name, 0])) as Entries['counts'];

/** What has happened in a run, and the first things that went wrong. */
export class Ledger implements Entries {
  counts = zeros();
  problems: string[] = [];

  count(occurrence: Occurrence, times = 1): void {
    this.counts[occurrence] += times;
  }

  /** Takes a check's result, which is `undefined` if all is well. */
  note(subject: string, problem: string | undefined): void {
    if (problem !== undefined && this.problems.length < MAX_PROBLEMS)
      this.problems.push(`${subject}: ${problem}`);
  }

  /** Hands over what it has, for another process's ledger to `merge`. */
  drain(): Entries {
    const { counts, problems } = this;
    this.counts = zeros();
    this.problems = [];
    return { counts, problems };
  }

  merge(subject: string, { counts, problems }: Entries): void {
    for (const name of OCCURRENCES) this.count(name, counts[name]);
    for (const problem of problems) this.note(subject, problem);
  }

  absent(): Occurrence[] {
    return OCCURRENCES.filter((name) => this.counts[name] === 0);
  }
}
