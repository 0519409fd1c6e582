import type { AggregateNode, Field, Scalar } from '../../../sql/src/runtime.js';
import { Emitter } from '../emitter.js';
import type { Context } from '../operator.js';
import { DELETE, INSERT } from '../../../data/src/index.js';
import type { Term } from '../state/key-code.js';
import type { Cell, SlotStore } from './store/slot-store.js';
import { blankOf, valueCell, type ValueCell } from './store/value-cell.js';
import type { Workspace } from './store/workspace.js';

/** A column of the result, for the group in `slot`. */
export interface Column extends Term {
  /** It is the same for as long as the group has its slot, and can be read when the group has no rows. */
  readonly fixed?: boolean;
}

function sameCode(type: Scalar, a: string, b: string): string {
  if (type === 'real' || type === 'double') return `Object.is(${a}, ${b})`;
  const parts = ['months', 'days', 'microseconds'].map((part) => `${a}.${part} === ${b}.${part}`);
  const deep =
    type === 'bytes' ? `compareBytes(${a}, ${b}) === 0` : type === 'interval' && parts.join(' && ');
  return deep ? `(${a} === ${b} || (${a} !== null && ${b} !== null && ${deep}))` : `${a} === ${b}`;
}

/** Writes the code that turns groups into rows. Unless rows are final, a group keeps the one that it last emitted. */
export class Output {
  readonly emitter: Emitter;
  /** 1 while the group has a row in the result. */
  readonly isShown: Cell;
  private readonly fields: readonly Field[];
  private readonly shown: readonly (ValueCell | undefined)[];
  private readonly fresh: readonly Term[];

  constructor(
    private readonly space: Workspace,
    groups: SlotStore,
    node: AggregateNode,
    private readonly context: Context,
    private readonly columns: readonly Column[],
  ) {
    this.fields = node.fields;
    this.emitter = new Emitter(node.fields, context.emit);
    this.isShown = groups.int();
    this.shown = node.fields.map(({ type, nullable }, n) =>
      columns[n].fixed || node.window?.emit === 'close' ? undefined : valueCell(groups, type, nullable),
    );
    this.fresh = columns.map((column, n) =>
      column.fixed ? column : { value: `value${n}`, isNull: `null${n}` },
    );
  }

  /** Runs statements from `finalCode` or `updateCode`, which emit only while `row` is at most `lastRow`. */
  emitCode(code: string): string {
    const emitter = this.space.bind(this.emitter);
    const lanes = this.emitter.layout.lanes.map((_, lane) => `out${lane} = ${emitter}.chunk[${lane}]`);
    return `
      let row = ${emitter}.claim(2);
      const lastRow = ${emitter}.capacity - 2, ${lanes.join(', ')};
      ${code}
      ${emitter}.used = row;`;
  }

  /** Emits the one row of a window that has closed. */
  finalCode(): string {
    return `let present = true; ${this.computeCode()} if (present) { ${this.rowCode(INSERT, this.fresh)} }`;
  }

  /** Brings the result up to date with the group, which has a row if `present` is true. */
  updateCode(present: string): string {
    const isShown = this.isShown.at('slot');
    const old = this.columns.map((column, n) => this.shown[n]?.read('slot') ?? column);
    const same = this.fields.flatMap(({ type, nullLane }, n) => {
      if (!this.shown[n]) return [];
      const values = sameCode(type, old[n].value, `value${n}`);
      return nullLane > 0 ? [values, `${old[n].isNull} === null${n}`] : [values];
    });
    return `
      let present = ${present};
      ${this.computeCode()}
      const wasShown = ${isShown} !== 0;
      if (wasShown !== present || (present && !(${same.join(' && ') || true}))) {
        if (wasShown) { ${this.rowCode(DELETE, old)} }
        if (present) {
          ${this.rowCode(INSERT, this.fresh)}
          ${this.shown.map((cell, n) => cell?.write('slot', this.fresh[n]) ?? '').join('\n')}
        }
        ${isShown} = present ? 1 : 0;
      }`;
  }

  /** Code for the value that the group last emitted in a column that is not fixed. */
  shownCode(column: number): string {
    return (this.shown[column] as ValueCell).read('slot').value;
  }

  /** Makes `slot` and `other`, whose fixed columns are equal, each answer for the row that the other has emitted. */
  swapCode(): string {
    const swaps = this.shown.map((cell) => {
      if (!cell) return '';
      const { value, isNull = 'false' } = cell.read('slot');
      return `{ const value = ${value}, isNull = ${isNull};
        ${cell.write('slot', cell.read('other'))} ${cell.write('other', { value: 'value', isNull: 'isNull' })} }`;
    });
    const [mine, theirs] = [this.isShown.at('slot'), this.isShown.at('other')];
    return `${swaps.join('\n')} const wasShown = ${mine}; ${mine} = ${theirs}; ${theirs} = wasShown;`;
  }

  private computeCode(): string {
    const varying = this.columns.flatMap((column, n) => (column.fixed ? [] : [{ ...column, n }]));
    const locals = varying.map(
      ({ n }) => `let value${n} = ${blankOf(this.fields[n].type)}, null${n} = false;`,
    );
    const steps = varying.map(
      ({ value, isNull = 'false', n }) => `if (${isNull}) null${n} = true; else value${n} = ${value};`,
    );
    return `${locals.join(' ')}
      if (present) {
        try { ${steps.join('\n')} } catch (error) { present = false; ${this.space.bind(this.context)}.failed(error); }
      }`;
  }

  private rowCode(kind: number, terms: readonly Term[]): string {
    const writes = this.fields.map(({ lane, nullLane }, n) => {
      const { value, isNull = 'false' } = terms[n];
      return `out${lane}[row] = ${value}; ${nullLane > 0 ? `out${nullLane}[row] = ${isNull} ? 1 : 0;` : ''}`;
    });
    return `out0[row] = ${kind}; ${writes.join('\n')} row++;`;
  }
}
