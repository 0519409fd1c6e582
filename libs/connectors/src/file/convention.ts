import { preview } from '../../../data/src/index.js';
import { invalidFile } from './invalid-file.js';
import type { FileSettings } from './options.js';

/** What a text means by each choice with which it means anything. */
export type Readings<Choice extends string, Value> = { readonly [C in Choice]?: Value };

export interface Sighting {
  readonly line: number;
  readonly column: string;
  readonly value: string;
}

/** Stands for a value that cannot be read until more of the file has been. */
export const UNSETTLED = Symbol('unsettled');

/**
 * One way in which files differ, such as the decimal mark. An option settles it, or else the file's own values do:
 * each rules out the choices with which it would mean nothing.
 */
export class Convention<Choice extends string, Value> {
  /** By column, the choices that all its values allow, and the value that last narrowed them. */
  private readonly columns = new Map<string, { allowed: readonly Choice[]; by: Sighting }>();
  /** The choices that every column allows. */
  private allowed: readonly Choice[];
  /** The first value that has several meanings, by the choices that it allows. */
  private readonly doubts = new Map<string, { at: Sighting; readings: Readings<Choice, Value> }>();

  constructor(
    private readonly settings: FileSettings,
    private readonly option: 'decimal' | 'dateOrder',
    private readonly choices: readonly Choice[],
    private readonly show: (value: Value) => string,
  ) {
    this.allowed = choices;
  }

  /** Gives `undefined` if it means nothing by any choice. */
  read(readings: Readings<Choice, Value>, at: Sighting): Value | undefined | typeof UNSETTLED {
    const { option } = this;
    const fitting = this.choices.filter((choice) => readings[choice] !== undefined);
    if (fitting.length === 0) return undefined;
    const given = this.settings[option] as Choice | undefined;
    if (given)
      return readings[given] ?? this.refuse(at, `does not fit option "${option}", which is "${given}".`);
    if (fitting.length < this.choices.length) this.narrow(fitting, at);
    const plain = this.agreed(readings, fitting);
    if (plain !== undefined) return plain;
    const kind = fitting.join();
    if (!this.doubts.has(kind)) this.doubts.set(kind, { at, readings });
    return this.agreed(readings, this.allowed) ?? UNSETTLED;
  }

  /** Once the whole file has been seen, refuses it if a value still has several meanings. */
  assertSettled(): void {
    for (const { at, readings } of this.doubts.values())
      if (this.agreed(readings, this.allowed) === undefined) this.refuseAmbiguous(readings, at);
  }

  private refuseAmbiguous(readings: Readings<Choice, Value>, at: Sighting): never {
    const meanings = this.choices.flatMap((choice) => {
      const value = readings[choice];
      return value === undefined ? [] : [`"${choice}" for ${this.show(value)}`];
    });
    const others =
      this.allowed.length === 0 ? 'the columns differ in their spelling' : 'no other value settles it';
    return this.refuse(
      at,
      `is ambiguous, and ${others}. Set option "${this.option}": ${meanings.join(', or ')}.`,
    );
  }

  private agreed(readings: Readings<Choice, Value>, choices: readonly Choice[]): Value | undefined {
    const first = readings[choices[0]];
    return choices.every((choice) => readings[choice] === first) ? first : undefined;
  }

  private narrow(fitting: readonly Choice[], at: Sighting): void {
    const known = this.columns.get(at.column);
    const allowed = (known?.allowed ?? this.choices).filter((choice) => fitting.includes(choice));
    if (known?.allowed.length === allowed.length) return;
    if (known && allowed.length === 0)
      this.refuse(
        at,
        `is spelled another way than ${preview(known.by.value)} on line ${known.by.line}. A column must keep to one "${this.option}".`,
      );
    this.columns.set(at.column, { allowed, by: at });
    this.allowed = this.allowed.filter((choice) => allowed.includes(choice));
  }

  private refuse(at: Sighting, reason: string): never {
    throw invalidFile(this.settings, { ...at, option: this.option }, `${preview(at.value)} ${reason}`);
  }
}
