import { RingsideError } from '../../../data/src/index.js';

/** How one kind of connector spells its offsets, which a cluster stores: `<kind>:<version>:<body>`. */
export class OffsetForm {
  private readonly prefix: string;

  constructor(
    private readonly kind: string,
    version: number,
  ) {
    this.prefix = `${kind}:${version}:`;
  }

  write(body: string): string {
    return this.prefix + body;
  }

  /** Gives nothing for an offset of another kind, which a connector that had the same name has left. */
  read(owner: string, offset: string | undefined): string | undefined {
    if (offset?.startsWith(this.prefix)) return offset.slice(this.prefix.length);
    const version = new RegExp(`^${this.kind}:(\\d+):`).exec(offset ?? '')?.[1];
    if (version === undefined) return undefined;
    throw new RingsideError(
      'UNKNOWN_FORMAT',
      `${owner}: its stored offset has version ${version}, which a later release of Ringside wrote. Run that release.`,
      { version },
    );
  }
}
