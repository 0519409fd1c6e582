import { mix } from '../random.js';
import type { Row } from '../topics.js';

export interface Digest {
  readonly rows: number;
  readonly sum: number;
}

/** The soak's columns are whole numbers and text. */
export function hashOf(row: Row): number {
  let hash = 1;
  for (const column in row) {
    const value = row[column];
    if (typeof value === 'number') hash = mix(hash, value);
    else {
      const text = String(value);
      hash = mix(hash, ~text.length);
      for (let n = 0; n < text.length; n++) hash = mix(hash, text.charCodeAt(n));
    }
  }
  return hash;
}

/** Stands for a set of rows in any order, without holding them. Removing a row that was never added spoils it. */
export class Checksum implements Digest {
  rows = 0;
  sum = 0;

  static of(rows: Iterable<Row>): Checksum {
    const checksum = new Checksum();
    for (const row of rows) checksum.add(row);
    return checksum;
  }

  add(row: Row): void {
    this.rows++;
    this.sum = (this.sum + hashOf(row)) | 0;
  }

  remove(row: Row): void {
    this.rows--;
    this.sum = (this.sum - hashOf(row)) | 0;
  }

  differenceFrom({ rows, sum }: Digest): string | undefined {
    if (rows === this.rows && sum === this.sum) return undefined;
    return `has ${this.rows} rows with checksum ${this.sum}, and the model has ${rows} with ${sum}`;
  }
}
