import { outOfRange } from '../../../../sql/src/values/failure.js';
import type { Float } from '../../../../sql/src/values/float.js';
import type { Part } from '../part.js';
import type { Cell, SlotStore } from '../store/slot-store.js';
import type { Workspace } from '../store/workspace.js';
import { dyadicOf, nearestFloat, plus, ZERO, type Dyadic } from './dyadic.js';
import { PAIR_ERROR, sumError, sumErrorCode, sureQuotient } from './rounding-errors.js';

/** No count of values below this can add up to an overflow. */
const HUGE = 2 ** 960;
const REST_BYTES = 320;

/** What two doubles cannot hold. Few groups ever have one. */
interface Rest {
  /** Doubles whose bits do not overlap, smallest first (Shewchuk's expansion). */
  readonly partials: number[];
  /** The terms that are too large or too small for the arithmetic of doubles. */
  extreme: Dyadic;
  /** How many terms are NaN, Infinity and -Infinity. */
  nans: number;
  above: number;
  below: number;
}

function expand(partials: number[], term: number): void {
  let carried = term;
  let kept = 0;
  for (const partial of partials) {
    const sum = carried + partial;
    const error = sumError(carried, partial, sum);
    if (error !== 0) partials[kept++] = error;
    carried = sum;
  }
  if (carried !== 0) partials[kept++] = carried;
  while (partials.length > kept) partials.pop();
}

/** For each group, a sum of doubles without any rounding: high + low + the rest. */
export class FloatSum implements Part {
  readonly update: string;
  readonly merge: string;
  /** What `estimate` found. */
  high = 0.5;
  low = 0.5;
  private readonly name: string;
  private readonly highs: Cell;
  private readonly lows: Cell;
  private readonly rests: Cell;

  constructor(
    space: Workspace,
    private readonly store: SlotStore,
  ) {
    this.name = space.bind(this);
    this.highs = store.float();
    this.lows = store.float();
    this.rests = store.object(() => REST_BYTES);
    this.update = this.addCode('value');
    this.merge = `${this.name}.absorb(slot, from);`;
  }

  /** Adds `weight` times the variable `value`. */
  addCode(value: string): string {
    return `
      if (Math.abs(${value}) < ${HUGE}) {
        const term = weight * ${value}, high = ${this.highs.at('slot')}, low = ${this.lows.at('slot')};
        const sum = high + term, error = ${sumErrorCode('high', 'term', 'sum')};
        const errors = low + error, lost = ${sumErrorCode('low', 'error', 'errors')};
        ${this.highs.at('slot')} = sum;
        ${this.lows.at('slot')} = errors;
        if (lost !== 0) ${this.name}.spill(slot, lost);
      } else ${this.name}.addUnusual(slot, ${value}, weight);`;
  }

  /** Code for the sum over `divisor`, rounded once. One operation on exact operands does that by itself. */
  resultCode(type: Float, divisor?: string): string {
    const [high, low] = [this.highs.at('slot'), this.lows.at('slot')];
    const plain = `${this.rests.at('slot')} === null`;
    const general = `+${this.name}.quotient(slot, ${divisor ?? 1}, '${type}')`;
    if (type === 'real')
      return `(${plain} && ${low} === 0 && Math.abs(${high}) < 3e38 ? Math.fround(${high}) : ${general})`;
    if (!divisor) return `(${plain} ? ${high} + ${low} : ${general})`;
    return `(${plain} && ${low} === 0 ? ${high} / ${divisor} : ${general})`;
  }

  spill(slot: number, term: number): void {
    expand(this.needRest(slot).partials, term);
  }

  addUnusual(slot: number, value: number, weight: number): void {
    if (Number.isFinite(value)) this.addExtreme(slot, dyadicOf(weight * value));
    else this.needRest(slot)[value > 0 ? 'above' : value < 0 ? 'below' : 'nans'] += weight;
  }

  addExtreme(slot: number, term: Dyadic): void {
    const rest = this.needRest(slot);
    rest.extreme = plus(rest.extreme, term);
  }

  absorb(slot: number, from: number): void {
    const { store } = this;
    const rest = this.needRest(slot);
    const other = this.restOf(from);
    const terms = [
      store.getFloat(this.highs, from),
      store.getFloat(this.lows, from),
      ...(other?.partials ?? []),
    ];
    for (const term of terms) expand(rest.partials, term);
    if (other) {
      rest.extreme = plus(rest.extreme, other.extreme);
      for (const kind of ['nans', 'above', 'below'] as const) rest[kind] += other[kind];
    }
    this.settle(slot, rest);
  }

  /** The sum of the terms that are not finite, or 0. */
  unbounded(slot: number): number {
    const rest = this.restOf(slot);
    if (!rest) return 0;
    return rest.nans > 0 ? NaN : (rest.above > 0 ? Infinity : 0) - (rest.below > 0 ? Infinity : 0);
  }

  /** Sets `high` and `low` to the sum of the finite terms within PAIR_ERROR, or to NaN if there are extreme ones. */
  estimate(slot: number): void {
    const rest = this.restOf(slot);
    if (rest) this.settle(slot, rest);
    let high = this.store.getFloat(this.highs, slot);
    let low = this.store.getFloat(this.lows, slot);
    if (rest) {
      for (const partial of rest.partials) {
        low += sumError(high, partial, high + partial);
        high += partial;
      }
      if (rest.extreme.units !== 0n) high = NaN;
    }
    this.high = high + low;
    this.low = sumError(high, low, high + low);
  }

  exact(slot: number): Dyadic {
    const pair = plus(
      dyadicOf(this.store.getFloat(this.highs, slot)),
      dyadicOf(this.store.getFloat(this.lows, slot)),
    );
    const rest = this.restOf(slot);
    return rest ? rest.partials.map(dyadicOf).reduce(plus, plus(pair, rest.extreme)) : pair;
  }

  quotient(slot: number, divisor: number, type: Float): number {
    const unbounded = this.unbounded(slot);
    if (unbounded !== 0) return unbounded;
    this.estimate(slot);
    const near = sureQuotient(this.high, this.low, Math.abs(this.high) * PAIR_ERROR, divisor);
    if (type === 'double' && !Number.isNaN(near)) return near;
    const rounded = nearestFloat(type, this.exact(slot), BigInt(divisor));
    return Number.isFinite(rounded) ? rounded : outOfRange(type);
  }

  private restOf(slot: number): Rest | null {
    return this.store.objects[this.rests.offset][slot] as Rest | null;
  }

  private needRest(slot: number): Rest {
    let rest = this.restOf(slot);
    if (rest) return rest;
    rest = { partials: [], extreme: ZERO, nans: 0, above: 0, below: 0 };
    this.store.put(this.rests.offset, slot, rest);
    return rest;
  }

  /** Leaves the sum all in the pair or all in the partials, and drops a rest that is no longer needed. */
  private settle(slot: number, rest: Rest): void {
    const { store } = this;
    const { partials, extreme, nans, above, below } = rest;
    expand(partials, store.getFloat(this.lows, slot));
    expand(partials, store.getFloat(this.highs, slot));
    const fits = partials.length <= 2;
    store.setFloat(this.highs, slot, fits ? (partials.pop() ?? 0) : 0);
    store.setFloat(this.lows, slot, fits ? (partials.pop() ?? 0) : 0);
    if (fits && extreme.units === 0n && nans + above + below === 0) store.put(this.rests.offset, slot, null);
  }
}
