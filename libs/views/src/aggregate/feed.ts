import type { Field } from '../../../sql/src/runtime.js';
import { termOf, type Term } from '../state/key-code.js';
import { distinctPart } from './distinct.js';
import { codeOf, type Part } from './part.js';
import type { SlotStore } from './store/slot-store.js';
import type { Workspace } from './store/workspace.js';

/** A cell of row `at` of the input, whose lanes `laneCode` declares. */
export function inputTerm(field: Field): Term {
  return termOf(field, (lane) => `lane${lane}`, 'at');
}

/** Declares the lanes of `chunk` that `code` reads. */
export function laneCode(code: string): string {
  const lanes = new Set(Array.from(code.matchAll(/\blane(\d+)\b/g), ([, lane]) => lane));
  return Array.from(lanes, (lane) => `const lane${lane} = chunk[${lane}];`).join(' ');
}

/** The rows that some calls see, and the parts that are kept of them. */
export class Feed {
  private readonly parts = new Map<string, Part>();

  constructor(
    readonly space: Workspace,
    readonly groups: SlotStore,
    /** Rows where it is NULL are passed over. */
    private readonly argument: Field | undefined,
    private readonly filter: Field | undefined,
    private readonly distinct: boolean,
  ) {}

  /** Makes a part the first time that its name is asked for. */
  part<T extends Part>(name: string, make: () => T): T {
    if (!this.parts.has(name)) this.parts.set(name, make());
    return this.parts.get(name) as T;
  }

  /** Code for the sum of `amount` over the rows, which must stay a safe integer. */
  tally(amount: '1' | 'value'): string {
    return this.part(`tally ${amount}`, () => {
      const cell = this.groups.float();
      const total = cell.at('slot');
      return { cell, update: `${total} += weight * ${amount};`, merge: `${total} += ${cell.at('from')};` };
    }).cell.at('slot');
  }

  /** All its parts as one. Call it once, when they have all been asked for. */
  assemble(): Part {
    const { argument, filter } = this;
    const own = [...this.parts.values()];
    const parts = argument && this.distinct ? [distinctPart(this.space, this.groups, argument, own)] : own;
    const term = argument && inputTerm(argument);
    // A NULL boolean has 0 under its flag.
    const tests = [filter && `${inputTerm(filter).value} !== 0`, term?.isNull && `!${term.isNull}`].filter(
      Boolean,
    );
    return {
      update: `if (${tests.join(' && ') || true}) {
        ${term ? `const value = ${term.value};` : ''}
        ${codeOf(parts, 'update')}
      }`,
      merge: codeOf(parts, 'merge'),
      free: codeOf(parts, 'free'),
    };
  }
}
