import { format } from 'node:util';

/** Keeps the lines that the manual's examples print. `defer` is given what restores the console. */
export function printed(defer: (restore: () => void) => void, method: 'log' | 'error' = 'log'): string[] {
  const lines: string[] = [];
  const original = console[method];
  console[method] = (...parts) => void lines.push(format(...parts));
  defer(() => (console[method] = original));
  return lines;
}
