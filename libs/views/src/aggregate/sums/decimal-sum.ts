import { tenTo } from '../../../../sql/src/values/numeric.js';
import type { Part } from '../part.js';
import type { Cell, SlotStore } from '../store/slot-store.js';
import type { Workspace } from '../store/workspace.js';

const SAFE = Number.MAX_SAFE_INTEGER;
const SAFE_UNITS = BigInt(SAFE);
const TWO_WORDS = 2n ** 128n;
const POWERS: readonly number[] = Array.from({ length: 16 }, (_, power) => Number(tenTo(power)));

/** Code for a number as a count of units of 10^-scale. */
export interface Amount {
  /** A double, which need be right only where it is a safe integer. */
  readonly small: string;
  /** A bigint, which is computed only where it is not. */
  readonly exact: string;
  /** A number if it is the same for every row. */
  readonly scale: string | number;
}

function powerOfTen(power: number): number {
  return power >= 0 && power < POWERS.length ? POWERS[power] : NaN;
}

function bytesOf(units: bigint): number {
  return units < TWO_WORDS && units > -TWO_WORDS ? 32 : 16 + (units.toString(16).length >> 1);
}

function rescale(units: bigint, from: number, to: number): bigint {
  if (from === to) return units;
  return from < to ? units * tenTo(to - from) : units / tenTo(from - to);
}

/** For each group, an exact sum of integers or decimals: a safe integer of units, plus a bigint once it has to be. */
export class DecimalSum implements Part {
  readonly update: string;
  readonly merge: string;
  /** Code for the units at the group's own scale, as a double. They are right only if `isSmall`. */
  readonly small: string;
  readonly isSmall: string;
  /** Code for that scale, which is at least that of every term. */
  readonly scale: string;
  private readonly units: Cell;
  private readonly rests: Cell;
  private readonly scales: Cell | number;

  constructor(
    space: Workspace,
    private readonly store: SlotStore,
    { small, exact, scale }: Amount,
  ) {
    const name = space.bind(this);
    this.units = store.float();
    this.rests = store.object(bytesOf);
    this.scales = typeof scale === 'number' ? scale : store.int();
    this.small = this.units.at('slot');
    this.isSmall = `${this.rests.at('slot')} === null`;
    this.scale = typeof this.scales === 'number' ? String(scale) : this.scales.at('slot');
    const factor = typeof scale === 'number' ? '' : ` * ${space.bind(powerOfTen)}(${this.scale} - scale)`;
    // A result that is not safe may have been rounded, but never to one that is.
    this.update = `
      const scale = ${scale}, term = (${small})${factor}, sum = ${this.small} + weight * term;
      if (Math.abs(term) <= ${SAFE} && Math.abs(sum) <= ${SAFE}) ${this.small} = sum;
      else ${name}.add(slot, weight < 0 ? -(${exact}) : ${exact}, scale);`;
    this.merge = `${name}.absorb(slot, from);`;
  }

  add(slot: number, units: bigint, scale: number): void {
    const common = Math.max(scale, this.scaleOf(slot));
    this.set(
      slot,
      rescale(this.exact(slot), this.scaleOf(slot), common) + rescale(units, scale, common),
      common,
    );
  }

  absorb(slot: number, from: number): void {
    this.add(slot, this.exact(from), this.scaleOf(from));
  }

  /** The sum in units of `scale`, which no term that is still there exceeds. The group goes on at that scale. */
  total(slot: number, scale: number): bigint {
    const units = rescale(this.exact(slot), this.scaleOf(slot), scale);
    if (scale !== this.scaleOf(slot) || this.restOf(slot) !== null) this.set(slot, units, scale);
    return units;
  }

  private restOf(slot: number): bigint | null {
    return this.store.objects[this.rests.offset][slot] as bigint | null;
  }

  private scaleOf(slot: number): number {
    return typeof this.scales === 'number' ? this.scales : this.store.getInt(this.scales, slot);
  }

  private exact(slot: number): bigint {
    const small = BigInt(this.store.getFloat(this.units, slot));
    const rest = this.restOf(slot);
    return rest === null ? small : small + rest;
  }

  private set(slot: number, units: bigint, scale: number): void {
    const safe = units <= SAFE_UNITS && units >= -SAFE_UNITS;
    this.store.setFloat(this.units, slot, safe ? Number(units) : 0);
    this.store.put(this.rests.offset, slot, safe ? null : units);
    if (typeof this.scales !== 'number') this.store.setInt(this.scales, slot, scale);
  }
}
