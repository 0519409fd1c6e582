import { compile } from '../../../../data/src/index.js';
import type { FieldType } from '../../../../sql/src/runtime.js';
import { keyBindings } from '../../state/key-code.js';
import { KeyTable } from '../../state/key-table.js';
import { SlotStore } from './slot-store.js';

interface Holding {
  readonly bytes: number;
  save(): unknown;
}

/**
 * All the state of one operator, and the names by which its generated code knows things. The same plan asks for the
 * same holdings in the same order, which is how each finds what it saved.
 */
export class Workspace {
  private readonly holdings: Holding[] = [];
  private readonly stores: SlotStore[] = [];
  private readonly names = new Map<unknown, string>();

  constructor(private readonly saved: readonly unknown[] = []) {}

  get bytes(): number {
    let bytes = 0;
    for (const holding of this.holdings) bytes += holding.bytes;
    return bytes;
  }

  /** `make` must not itself ask for a holding. */
  hold<T extends Holding>(make: (saved: unknown) => T): T {
    const holding = make(this.saved[this.holdings.length]);
    this.holdings.push(holding);
    return holding;
  }

  table(fields: readonly FieldType[]): KeyTable {
    return this.hold((saved) => new KeyTable(fields, saved));
  }

  store(): SlotStore {
    const store = this.hold((saved) => new SlotStore(`store${this.stores.length}`, saved));
    this.stores.push(store);
    this.names.set(store, store.name);
    return store;
  }

  bind(value: object): string {
    const name = this.names.get(value) ?? `bound${this.names.size}_`;
    this.names.set(value, name);
    return name;
  }

  /** Call it once every cell is declared. */
  compile<F>(code: string): F {
    const bound = Object.fromEntries(Array.from(this.names, ([value, name]) => [name, value]));
    const widths = this.stores.map(({ name, width }) => `const ${name}Width = ${width};`);
    return compile({ ...keyBindings(), ...bound }, `${widths.join(' ')}\nreturn ${code.trim()};`);
  }

  save(): unknown[] {
    return this.holdings.map((holding) => holding.save());
  }
}
