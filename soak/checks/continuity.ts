/** Holds a series to 1, 2, 3, ..., less the numbers that were said to be missed. Each method gives what is wrong. */
export class Continuity {
  private missed = 0;

  /** Without `last`, the series may start anywhere. */
  constructor(private last?: number) {}

  lagged(missed: number): void {
    this.missed += missed;
  }

  next(number: number): string | undefined {
    const { last, missed } = this;
    this.last = number;
    this.missed = 0;
    if (last === undefined || number === last + missed + 1) return undefined;
    return `got ${number} after ${last}, and was told of ${missed} missed`;
  }

  /** Up to `untold` of the latest numbers may be neither delivered nor reported yet. */
  shortOf(end: number, untold = 0): string | undefined {
    const { last, missed } = this;
    if (last === undefined) return `has had nothing, and the last is ${end}`;
    const rest = end - last - missed;
    if (rest >= 0 && rest <= untold) return undefined;
    return `stands at ${last} and was told of ${missed} missed, but the last is ${end}`;
  }
}
