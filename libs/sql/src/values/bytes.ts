import { invalidInput } from './failure.js';

export function compareBytes(a: Uint8Array, b: Uint8Array): number {
  const shared = Math.min(a.length, b.length);
  for (let n = 0; n < shared; n++) if (a[n] !== b[n]) return a[n] - b[n];
  return a.length - b.length;
}

export function utf8(text: string): Uint8Array {
  return new TextEncoder().encode(text);
}

export function formatBytes(bytes: Uint8Array): string {
  return `\\x${Array.from(bytes, (byte) => byte.toString(16).padStart(2, '0')).join('')}`;
}

export function parseBytes(text: string): Uint8Array {
  if (text.startsWith('\\x')) {
    const pairs = text.slice(2).match(/\S[^]?/g) ?? [];
    return Uint8Array.from(pairs, (pair) =>
      /^[\da-f]{2}$/i.test(pair) ? parseInt(pair, 16) : invalidInput('bytes', text),
    );
  }
  const runs = text.split(/\\(\\|[0-3][0-7]{2})/).flatMap((run, n) => {
    if (n % 2 === 1) return run === '\\' ? run.charCodeAt(0) : parseInt(run, 8);
    return run.includes('\\') ? invalidInput('bytes', text) : Array.from(utf8(run));
  });
  return Uint8Array.from(runs);
}
