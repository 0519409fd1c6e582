import { RingsideError, type ErrorCode } from '../../../data/src/index.js';
import type { Query, Statement } from '../statement.js';

export class Script {
  readonly statements: readonly Statement[] = [];

  constructor(
    private readonly owner: string,
    private readonly text: string,
  ) {}

  static query(owner: string, text: string): Query {
    throw new Script(owner, text).refusal(0, 'queries are not supported.', 'UNSUPPORTED_SQL');
  }

  refusal(at: number, reason: string, code: ErrorCode = 'INVALID_SQL'): RingsideError {
    return new RingsideError(code, `${this.owner}: ${reason} ${this.text.slice(at)}`);
  }
}
