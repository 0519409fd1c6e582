/** More than Redis remembers of one generation. */
const MAX_SPANS = 64;

export type Sighting = readonly [span: number, id: number];

/**
 * The highest id that this process has seen in each span (see lua/history.ts), which is its proof if Redis loses entries. A
 * span is forgotten only once a script has checked it, since to read on into a later one shows nothing about it.
 */
export class Sightings {
  private readonly highest = new Map<number, number>();

  all(): Sighting[] {
    return [...this.highest];
  }

  note(span: number, id: number): void {
    if (id > (this.highest.get(span) ?? -1)) this.highest.set(span, id);
    if (this.highest.size > MAX_SPANS) this.highest.delete(Math.min(...this.highest.keys()));
  }

  /** A script was given `checked`, and left the space at this span and head. Span 0 means that there is no such space. */
  confirm(checked: readonly Sighting[], span: number, head: number): void {
    if (span === 0) return;
    for (const [each, id] of checked) {
      if (each < span && this.highest.get(each) === id) this.highest.delete(each);
    }
    this.note(span, head);
  }
}
