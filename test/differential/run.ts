import type { Write } from './commits.js';
import { difference, ourCells, theirCells } from './comparison.js';
import { Follower } from './follower.js';
import type { Oracle } from './oracle.js';
import { without, type Scenario, type Step, type View } from './scenario.js';
import { createStatement, start } from './subject.js';

export interface Failure {
  message: string;
  /** How many steps had begun. */
  steps: number;
  view?: string;
}

/** How many results were compared, how many of them had rows, and how many differed from the time before. */
export interface Coverage {
  compared: number;
  filled: number;
  changed: number;
}

/** Takes Ringside and Postgres through a scenario side by side. */
class Run {
  private subject;
  private views: View[] = [];
  private readonly followers = new Map<string, Follower>();
  private readonly lastAnswers = new Map<string, string>();
  /** Since the last comparison. */
  private commits = 0;
  private readonly unsent: Write[][] = [];
  private steps = 0;
  private suspect: string | undefined;

  constructor(
    private readonly oracle: Oracle,
    private readonly coverage: Coverage,
  ) {}

  async through(scenario: Scenario): Promise<Failure | undefined> {
    try {
      await this.oracle.reset();
      this.subject = await start(scenario);
      for (const view of scenario.views) await this.follow(view);
      await this.compare();
      for (const step of scenario.steps) {
        this.steps++;
        await this.take(step);
      }
      await this.compare();
      return undefined;
    } catch (error) {
      // A refusal at boot names its view.
      const view = this.suspect ?? /\bv\d+\b/.exec(error.message)?.[0];
      return { message: error.message, steps: this.steps, view };
    } finally {
      await this.subject?.close();
    }
  }

  private async take(step: Step): Promise<void> {
    const { subject, oracle } = this;
    switch (step.kind) {
      case 'commit':
        this.commits++;
        await subject.commit(step.writes);
        // Postgres hears of it later, so that commits follow each other closely enough to queue up.
        this.unsent.push(step.writes);
        return step.settle ? this.compare() : undefined;
      case 'advance':
        // The clock stops at each deadline on its way, and each stop is a commit.
        this.commits = Infinity;
        await subject.clock.advance(step.by);
        oracle.advance(step.by);
        return this.compare();
      case 'create':
        await subject.ringside.execute(createStatement(step.view));
        await this.follow(step.view);
        return this.compare();
      case 'drop': {
        const left = without(this.views, step.name);
        for (const view of this.views)
          if (!left.includes(view)) this.followers.get(view.name).subscription.cancel();
        this.views = left;
        return subject.ringside.execute(`DROP MATERIALIZED VIEW ${step.name} CASCADE`);
      }
      case 'relocate':
        return subject.relocate();
    }
  }

  private async catchUp(): Promise<void> {
    for (const writes of this.unsent.splice(0)) await this.oracle.commit(writes);
  }

  private async follow(view: View): Promise<void> {
    await this.catchUp();
    this.suspect = view.name;
    await this.oracle.create(view);
    this.followers.set(view.name, new Follower(this.subject.subs, view.name, view.ordered ?? false));
    this.views.push(view);
    this.suspect = undefined;
  }

  private async compare(): Promise<void> {
    const { ringside, subs } = this.subject;
    await ringside.settled();
    await this.catchUp();
    const answers = await this.oracle.answers(this.views);
    const statuses = ringside.status().views;
    for (const [n, { name, types, ordered = false }] of this.views.entries()) {
      this.suspect = name;
      const { state, error, incomplete } = statuses.find((status) => status.name === name);
      if (state !== 'running' || incomplete)
        throw new Error(`The view is ${incomplete ? 'incomplete' : state}: ${error?.stack ?? error}`);
      const theirs = answers[n].map((row) => theirCells(types, row));
      const check = (what: string, rows, inOrder: boolean) => {
        const found = difference(
          rows.map((row) => ourCells(types, row)),
          theirs,
          inOrder,
        );
        if (found) throw new Error(`${what} ${found}`);
      };
      check('The snapshot', (await subs.snapshot(name)).rows, ordered);
      check('The folded change stream', this.followers.get(name).fold(this.commits), false);
      this.count(
        name,
        theirs
          .map((row) => JSON.stringify(row))
          .sort()
          .join(),
      );
    }
    this.suspect = undefined;
    this.commits = 0;
  }

  private count(view: string, answer: string): void {
    this.coverage.compared++;
    if (answer !== '') this.coverage.filled++;
    if (answer !== (this.lastAnswers.get(view) ?? answer)) this.coverage.changed++;
    this.lastAnswers.set(view, answer);
  }
}

export const noCoverage = (): Coverage => ({ compared: 0, filled: 0, changed: 0 });

export function run(
  scenario: Scenario,
  oracle: Oracle,
  coverage = noCoverage(),
): Promise<Failure | undefined> {
  return new Run(oracle, coverage).through(scenario);
}
