import { outOfRange } from '../../../../sql/src/values/failure.js';
import type { Part } from '../part.js';
import type { SlotStore } from '../store/slot-store.js';
import type { Workspace } from '../store/workspace.js';
import { dyadicOf, nearestFloat, plus, times } from './dyadic.js';
import { FloatSum } from './float-sum.js';
import { PAIR_ERROR, productError, sumError, sureQuotient } from './rounding-errors.js';

/** Between this and its inverse, a square is exactly two doubles. */
const LARGE = 2 ** 400;

/** For each group, the exact sum of squares, from which with the exact sum the variance follows without cancellation. */
export class FloatSquares implements Part {
  readonly update: string;
  readonly merge: string;
  private readonly rounded: FloatSum;
  private readonly errors: FloatSum;

  constructor(
    space: Workspace,
    store: SlotStore,
    private readonly sum: FloatSum,
  ) {
    this.rounded = new FloatSum(space, store);
    this.errors = new FloatSum(space, store);
    this.update = `
      if (Math.abs(value) < ${LARGE} && Math.abs(value) > ${1 / LARGE}) {
        const square = value * value, missing = ${space.bind(productError)}(value, value, square);
        ${this.rounded.addCode('square')}
        ${this.errors.addCode('missing')}
      } else if (value !== 0) ${space.bind(this)}.addUnusual(slot, value, weight);`;
    this.merge = this.rounded.merge + this.errors.merge;
  }

  addUnusual(slot: number, value: number, weight: number): void {
    if (Number.isFinite(value))
      this.rounded.addExtreme(slot, times(dyadicOf(value), dyadicOf(weight * value)));
  }

  /** (count Σx² - (Σx)²) / (count × freedom), rounded once. */
  variance(slot: number, count: number, freedom: number): number {
    if (this.sum.unbounded(slot) !== 0) return NaN;
    if (count === 1) return 0;
    const near = this.estimate(slot, count, count * freedom);
    if (!Number.isNaN(near)) return near;
    const sum = this.sum.exact(slot);
    const squares = plus(this.rounded.exact(slot), this.errors.exact(slot));
    const spread = plus(times(dyadicOf(count), squares), times(sum, { ...sum, units: -sum.units }));
    const variance = nearestFloat('double', spread, BigInt(count) * BigInt(freedom));
    return Number.isFinite(variance) ? variance : outOfRange('double');
  }

  private estimate(slot: number, count: number, divisor: number): number {
    const { sum, rounded, errors } = this;
    sum.estimate(slot);
    rounded.estimate(slot);
    errors.estimate(slot);
    const left = count * rounded.high;
    const leftLow = productError(count, rounded.high, left) + count * (rounded.low + errors.high);
    const right = sum.high * sum.high;
    const rightLow = productError(sum.high, sum.high, right) + 2 * sum.high * sum.low;
    const high = left - right;
    const low = sumError(left, -right, high) + (leftLow - rightLow);
    return sureQuotient(high + low, sumError(high, low, high + low), 4 * left * PAIR_ERROR, divisor);
  }
}
