/** A connector's word that it will bring every later change. Its sources' bootstrap providers wait for it. */
export class Anchor {
  dropped!: Promise<void>;
  private resolve: (() => void) | undefined = undefined;

  constructor() {
    this.lift();
  }

  get isLifted(): boolean {
    return this.resolve !== undefined;
  }

  drop(): void {
    this.resolve?.();
    this.resolve = undefined;
  }

  /** The offset that it stood for is gone. */
  lift(): void {
    if (!this.isLifted) this.dropped = new Promise((resolve) => (this.resolve = resolve));
  }
}
