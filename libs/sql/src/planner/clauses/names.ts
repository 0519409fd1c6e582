import { preview, suggest } from '../../../../data/src/index.js';
import { named } from '../../bind/scope.js';
import type { Expression } from '../../expression.js';
import { Refusal } from '../../refusal.js';
import type { Identifier } from '../../syntax.js';

export interface Entry {
  readonly name: string;
  readonly value: Expression;
}

/** Columns in their order, found by name. */
export class Entries {
  private folded: Map<string, Entry[]> | undefined;

  constructor(readonly all: readonly Entry[]) {}

  find(identifier: Identifier, at: number): Entry | undefined {
    this.folded ??= this.index();
    const [entry, other] = named(this.folded.get(identifier.name.toLowerCase()) ?? [], identifier);
    if (!other) return entry;
    const hint =
      entry.name === other.name ? 'Qualify it, or give one an alias.' : 'Put the name in double quotes.';
    throw new Refusal(`the column ${preview(identifier.name)} is ambiguous. ${hint}`, at);
  }

  unknown(owner: string, name: string, at: number): Refusal {
    const windowed = /^window_(start|end)$/.test(name);
    const hint = windowed
      ? 'GROUP BY TUMBLE, HOP or SESSION gives it to SELECT, HAVING and ORDER BY.'
      : suggest(
          name,
          this.all.map((entry) => entry.name),
        );
    return new Refusal(`${owner} no column ${preview(name)}. ${hint}`, at, 'UNKNOWN_COLUMN', {
      column: name,
    });
  }

  private index(): Map<string, Entry[]> {
    const folded = new Map<string, Entry[]>();
    for (const entry of this.all) {
      const alike = folded.get(entry.name.toLowerCase());
      if (alike) alike.push(entry);
      else folded.set(entry.name.toLowerCase(), [entry]);
    }
    return folded;
  }
}

/** An item of FROM that has a name. */
export interface Range {
  readonly name: string;
  readonly at: number;
  readonly entries: Entries;
}

/** The names that a FROM, or a part of one, brings into view. */
export class Names {
  readonly entries: Entries;

  /** `entries` are what `*` stands for. */
  constructor(
    readonly ranges: readonly Range[],
    entries: readonly Entry[],
  ) {
    this.entries = new Entries(entries);
    const seen = new Set<string>();
    for (const { name, at } of ranges) {
      if (seen.has(name)) throw new Refusal(`FROM names ${preview(name)} twice. Give one an alias.`, at);
      seen.add(name);
    }
  }

  /** A topic with dots in its name also goes by the last part. */
  range(qualifier: string, at: number): Range | undefined {
    const whole = named(this.ranges, { name: qualifier, quoted: false });
    const ending = `.${qualifier.toLowerCase()}`;
    const [range, other] =
      whole.length > 0 ? whole : this.ranges.filter(({ name }) => name.toLowerCase().endsWith(ending));
    if (other) throw new Refusal(`${preview(qualifier)} is ambiguous. Use aliases in FROM.`, at);
    return range;
  }

  /** Gives `undefined` for a name that an enclosing query may yet have. */
  find(identifier: Identifier, at: number): Entry | undefined {
    if (identifier.qualifier === undefined) return this.entries.find(identifier, at);
    const range = this.range(identifier.qualifier, at);
    const entry = range?.entries.find(identifier, at);
    if (range && !entry) throw range.entries.unknown(`"${range.name}" has`, identifier.name, at);
    return entry;
  }

  unknown({ name, qualifier }: Identifier, at: number): Refusal {
    if (qualifier === undefined) return this.entries.unknown('there is', name, at);
    const hint = suggest(
      qualifier,
      this.ranges.map((range) => range.name),
    );
    return new Refusal(
      `${preview(qualifier)} is not among the names in FROM that can be seen here. ${hint}`,
      at,
    );
  }
}
