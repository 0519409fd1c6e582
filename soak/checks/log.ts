import type { LoggerService } from '@nestjs/common';
import type { Ledger } from './ledger.js';

export const PLANNED_FAILURE = 'A failure that the soak planned';
/** What a view's drop says if it has waited a second, as it may have for a stalled subscriber or a new thread. */
export const INTERRUPTED_VIEW = 'It was dropped while it was still working';

/** The app's logger. A warning or an error is a problem, unless the run has asked for it. */
export class CheckedLog implements LoggerService {
  private readonly awaited: RegExp[] = [];

  constructor(private readonly ledger: Ledger) {}

  /** Lets one such line pass. */
  expect(line: RegExp): void {
    this.awaited.push(line);
  }

  get outstanding(): string[] {
    return this.awaited.map((line) => `Nothing like ${line} has been logged`);
  }

  log(): void {}

  warn(...parts: unknown[]): void {
    if (!/changes behind\. Past/.test(String(parts[0]))) this.error(...parts);
  }

  error(...parts: unknown[]): void {
    const text = parts.map(String).join('\n');
    const awaited = this.awaited.findIndex((line) => line.test(text));
    if (awaited >= 0) this.awaited.splice(awaited, 1);
    else if (text.includes(PLANNED_FAILURE)) this.ledger.count('handler errors logged');
    else if (!text.includes(INTERRUPTED_VIEW)) this.ledger.note('The app logged', text);
  }
}
