/** The parser takes only statements. This one has no clause before the condition for the text to add to. */
export const BEFORE_CONDITION = 'SELECT WHERE ';
const ENDS_QUOTED = /(?:(?:"[^"]*")+\s*\.\s*|[\w$\u0080-\uffff]+\s*\.\s*)*(?:u&)?(?:"[^"]*")+(?!"|\s*\.)/iy;

/** Some of a user's SQL, the statement that wraps it, and the way back from places in that to the user's text. */
export class SourceText {
  readonly statement: string;
  private readonly indexOfByte?: Uint32Array;

  /** `start` is where `text` lies in all that the user wrote. */
  constructor(
    readonly text: string,
    private readonly prefix: string,
    readonly start = 0,
  ) {
    this.statement = prefix + text;
    if (/[\u0080-\uffff]/.test(text)) this.indexOfByte = indexBytes(text);
  }

  get bytes(): number {
    return this.indexOfByte ? this.indexOfByte.length - 1 : this.text.length;
  }

  /** Nodes and tokens are located in UTF-8 bytes. */
  fromByte(location: number): number {
    const offset = Math.max(0, location - this.prefix.length);
    return this.start + (this.indexOfByte?.[offset] ?? offset);
  }

  /** Syntax errors are located in code points. */
  fromCharacter(position: number): number {
    return (
      this.start +
      Array.from(this.text)
        .slice(0, Math.max(0, position - this.prefix.length))
        .join('').length
    );
  }

  /** Whether the last part of the name that starts at `at` is in quotes, which the parse tree does not say. */
  isQuoted(at: number): boolean {
    const pattern = new RegExp(ENDS_QUOTED);
    pattern.lastIndex = at - this.start;
    return pattern.test(this.text);
  }
}

function indexBytes(text: string): Uint32Array {
  const indexes = new Uint32Array(text.length * 3 + 1);
  let offset = 0;
  for (let index = 0; index < text.length; index++) {
    indexes[offset] = index;
    const unit = text.charCodeAt(index);
    // Each half of a surrogate pair stands for two of its four bytes.
    offset += unit < 0x80 ? 1 : unit < 0x800 || (unit & 0xf800) === 0xd800 ? 2 : 3;
  }
  indexes[offset] = text.length;
  return indexes.subarray(0, offset + 1);
}
