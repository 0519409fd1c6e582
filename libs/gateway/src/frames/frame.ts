import type { Frame } from '../../../core/src/index.js';

/** One message, encoded but for the few bytes that say which subscription it is for. */
export class WireFrame implements Frame {
  readonly bytes: number;
  /** Most clients number their subscriptions alike, and so share the whole message. */
  private last?: { readonly head: string; readonly message: Buffer };

  constructor(
    /** The members of a JSON object, without its braces. */
    private readonly members: string,
    readonly empty: boolean,
    readonly position?: string,
    readonly arrow?: Uint8Array,
  ) {
    // Once as it is, and once in `last`.
    this.bytes = 2 * (members.length + (arrow?.length ?? 0));
  }

  static of(message: object, position?: string): WireFrame {
    return new WireFrame(JSON.stringify(message).slice(1, -1), false, position);
  }

  says(other: WireFrame | undefined): boolean {
    return this.members === other?.members;
  }

  /** `tail` must follow from `head`. */
  between(head: string, tail: string): Buffer {
    if (this.last?.head === head) return this.last.message;
    const { arrow, members } = this;
    const text = Buffer.from(head + members + tail + (arrow ? '\n' : ''));
    this.last = { head, message: arrow ? Buffer.concat([text, arrow]) : text };
    return this.last.message;
  }
}
