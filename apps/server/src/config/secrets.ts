const SECRET_KEY = /pass|secret|token|credential|authorization|cookie|api.?key|private/i;
/** A shorter value would match parts of ordinary words. */
const MIN_LENGTH = 4;
/** Ringside's messages quote this much of a long value. */
const QUOTED_LENGTH = 40;

/** What a message about the file must not show: whatever came from the environment, or stands under a telling key. */
export class Secrets {
  private readonly masks = new Map<string, string>();

  addVariable(name: string, value: string): void {
    this.add(value, `\${${name}}`);
  }

  addValue(key: string, value: string): void {
    if (SECRET_KEY.test(key)) this.add(value, '***');
  }

  hide(message: string): string {
    const longestFirst = [...this.masks].sort(([a], [b]) => b.length - a.length);
    return longestFirst
      .reduce((text, [secret, mask]) => text.split(secret).join(mask), message)
      .replace(/(:\/\/)[^\s/]+@/g, '$1***@');
  }

  private add(value: string, mask: string): void {
    if (value.length < MIN_LENGTH) return;
    for (const form of [value, value.toLowerCase(), value.slice(0, QUOTED_LENGTH)])
      for (const text of [form, JSON.stringify(form).slice(1, -1)])
        if (!this.masks.has(text)) this.masks.set(text, mask);
  }
}
