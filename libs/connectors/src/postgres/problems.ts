import { RingsideError } from '../../../data/src/index.js';

/** Collects what is wrong with a setup, so that one error tells all of it. */
export class Problems {
  private readonly reasons = new Set<string>();
  private readonly statements = new Set<string>();

  constructor(private readonly owner: string) {}

  /** `sql` mends it. */
  add(reason: string, ...sql: string[]): undefined {
    this.reasons.add(reason.trim());
    for (const statement of sql) this.statements.add(`${statement};`);
  }

  throwIfAny(): void {
    if (this.reasons.size === 0) return;
    const sql = [...this.statements].join('\n');
    const lines = [
      `${this.owner} cannot use this database as it is.`,
      ...Array.from(this.reasons, (reason) => `- ${reason}`),
      ...(sql ? ['Run this as an administrator:', `${sql}\n`] : []),
    ];
    throw new RingsideError('POSTGRES_SETUP', lines.join('\n'), sql ? { sql } : {});
  }
}
