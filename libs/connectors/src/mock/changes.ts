import { preview, type Column, type Schema } from '../../../data/src/index.js';
import { badOption } from '../../../core/src/connectors/feeder-options.js';
import { Dice } from './dice.js';
import {
  keyCapacity,
  keyValue,
  lastWord,
  numberMaker,
  plausibleMaker,
  type Maker,
  type Range,
} from './values.js';

const NULL_SHARE = 0.1;
const ABSENT = -1;

export interface ChangeSettings {
  readonly owner: string;
  readonly seed: number | string;
  readonly keys: number;
  readonly deletes: number;
  readonly values: Readonly<Record<string, readonly unknown[] | Range>>;
  /** The time of a change by its number alone, which a restart does not alter. */
  readonly nominalTime: (change: number) => number;
}

export interface MockChange {
  readonly isDelete: boolean;
  readonly row: object;
}

/** One source's series of changes. */
export class MockChanges {
  private readonly dice: Dice;
  private readonly makers: readonly (readonly [string, Maker])[];
  /** A slot's number is written with a digit for each key column. */
  private readonly digits: { readonly column: Column; readonly radix: number }[] = [];
  /** A watermark column in the key. It has to advance, so rows come and go and are never updated. */
  private readonly keyTime: Column | undefined;
  /** For each slot of the key space, the change that inserted its row. */
  private readonly born: Float64Array;
  private readonly updates: boolean;
  private next = 0;

  constructor(
    readonly schema: Schema,
    private readonly settings: ChangeSettings,
  ) {
    this.dice = new Dice(`${settings.seed} ${schema.name}`);
    this.keyTime = schema.key.find(({ name }) => name === schema.spec.watermark?.column);
    const parts = schema.key.filter((column) => column !== this.keyTime);
    let slots = 1;
    // The narrowest first, so that wider ones make up for what they cannot hold.
    for (const [n, column] of parts.sort((a, b) => keyCapacity(a) - keyCapacity(b)).entries()) {
      const radix = Math.min(
        keyCapacity(column),
        Math.ceil((settings.keys / slots) ** (1 / (parts.length - n))),
      );
      this.digits.push({ column, radix });
      slots *= radix;
    }
    const size = this.keyTime ? settings.keys : Math.min(slots, settings.keys);
    this.born = new Float64Array(schema.keyed ? size : 0).fill(ABSENT);
    this.makers = schema.columns
      .filter((column) => !schema.key.includes(column))
      .map((column) => [column.name, this.makerOf(column)]);
    this.updates = !this.keyTime && this.makers.length > 0;
  }

  /** Passes over changes that an earlier run wrote. */
  skip(count: number): void {
    if (this.schema.keyed) for (let n = 0; n < count; n++) this.move();
    else this.next += count;
  }

  make(time: number): MockChange {
    const { dice } = this;
    const entries: [string, unknown][] = [];
    if (this.schema.keyed) {
      const { slot, born, isDelete } = this.move();
      let rest = slot;
      for (const { column, radix } of this.digits) {
        entries.push([column.name, keyValue(column, rest % radix)]);
        rest = Math.floor(rest / radix);
      }
      if (this.keyTime) entries.push([this.keyTime.name, this.settings.nominalTime(born)]);
      if (isDelete) return { isDelete, row: Object.fromEntries(entries) };
    } else dice.turnTo(this.next++);
    for (const [name, make] of this.makers) entries.push([name, make(dice, time)]);
    return { isDelete: false, row: Object.fromEntries(entries) };
  }

  private move(): { slot: number; born: number; isDelete: boolean } {
    const { dice } = this;
    const change = this.next++;
    dice.turnTo(change);
    const slot = dice.below(this.born.length);
    const exists = this.born[slot] !== ABSENT;
    const born = exists ? this.born[slot] : change;
    const isDelete = exists && (!this.updates || dice.fraction() < this.settings.deletes);
    this.born[slot] = isDelete ? ABSENT : born;
    return { slot, born, isDelete };
  }

  private makerOf(column: Column): Maker {
    const { name, type, nullable } = column;
    const { values, keys } = this.settings;
    if (name === this.schema.spec.watermark?.column) return (_, time) => time;
    if (Object.hasOwn(values, name)) return this.chosenMaker(column, values[name]);
    const isId = lastWord(name) === 'id' && type.name !== 'json';
    const capacity = keyCapacity(column);
    if (isId && name.length === 2) return () => keyValue(column, (this.next - 1) % capacity);
    const make: Maker = isId
      ? (dice) => keyValue(column, dice.below(Math.min(keys, capacity)))
      : plausibleMaker(column);
    return nullable ? (dice, time) => (dice.fraction() < NULL_SHARE ? null : make(dice, time)) : make;
  }

  private chosenMaker(column: Column, given: readonly unknown[] | Range): Maker {
    const refuse = (what: string): never => {
      const reason = `gives ${what} for column "${column.name}", which takes ${column.type.expected}.`;
      throw badOption(this.settings.owner, 'values', reason);
    };
    for (const value of 'min' in given ? [] : given)
      if (value === null ? !column.nullable : column.type.convert(value) === undefined)
        refuse(preview(value));
    if (!('min' in given)) return (dice) => dice.pick(given);
    const fits = [Math.ceil(given.min), Math.floor(given.max)].every(
      (bound) => column.type.name === 'numeric' || column.type.convert(bound) !== undefined,
    );
    return (fits && numberMaker(column, given)) || refuse(`the range ${given.min} to ${given.max}`);
  }
}
