const MAX_ENTRIES = 512;
/** Most of what an entry holds is in proportion to its key, so the keys' lengths stand in for bytes. */
const MAX_CHARACTERS = 2 ** 20;

/** Two generations: when the young one fills, the old one is dropped. A hit on a young entry writes nothing. */
export class BoundedCache<Value> {
  private young = new Map<string, Value>();
  private old = new Map<string, Value>();
  private characters = 0;

  /** `extraOf` gives the bytes of a value that its key's length may say nothing of. */
  constructor(private readonly extraOf: (value: Value) => number = () => 0) {}

  get(key: string): Value | undefined {
    const recent = this.young.get(key);
    if (recent !== undefined) return recent;
    const aged = this.old.get(key);
    return aged === undefined ? undefined : this.add(key, aged);
  }

  add(key: string, value: Value): Value {
    if (this.young.size >= MAX_ENTRIES || this.characters >= MAX_CHARACTERS) {
      this.old = this.young;
      this.young = new Map();
      this.characters = 0;
    }
    this.young.set(key, value);
    this.characters += key.length + this.extraOf(value);
    return value;
  }
}
