import type { FieldType } from '../../plan/fields.js';
import { Refusal } from '../../refusal.js';
import { Identities } from '../expressions/identity.js';
import type { Column, Relation } from './relation.js';

/** Each change passes through the operators by nested calls, and each is compiled when the view starts. */
const MAX_OPERATORS = 1000;
/** Most relations are selects that fuse, so there may be more of them. */
const MAX_RELATIONS = 5 * MAX_OPERATORS;
/** Columns and nodes of expressions, over all relations. A short query can ask for exponentially many. */
const MAX_WORK = 1_000_000;

/** The relations of one view, each after its inputs, and the limits on how much a view may ask for. */
export class Graph {
  readonly relations: Relation[] = [];
  readonly identities = new Identities();
  /** The place to blame for passing a limit. */
  at = 0;
  private ids = 0;
  private work = 0;

  id(): number {
    return this.ids++;
  }

  /** A column that is related to no other. */
  column(type: FieldType, id = this.id()): Column {
    return { ...type, id, origin: id, offset: 0 };
  }

  add<T extends Relation>(relation: T): T {
    this.spend(relation.columns.size + 1);
    if (this.relations.push(relation) > MAX_RELATIONS) this.checkOperators(Infinity);
    return relation;
  }

  checkOperators(count: number): void {
    if (count > MAX_OPERATORS) this.refuse('a view may have at most 1,000 scans, joins and other operators.');
  }

  spend(work: number): void {
    if ((this.work += work) > MAX_WORK) this.refuse('the query is too large to plan.');
  }

  private refuse(reason: string): never {
    throw new Refusal(`${reason} Split it into several views.`, this.at, 'LIMIT_EXCEEDED');
  }
}
