import { Buffer } from 'node:buffer';
import { invalidInput } from './failure.js';

export function compareBytes(a: Uint8Array, b: Uint8Array): number {
  const shared = Math.min(a.length, b.length);
  for (let n = 0; n < shared; n++) if (a[n] !== b[n]) return a[n] - b[n];
  return a.length - b.length;
}

export function utf8(text: string): Uint8Array {
  return new TextEncoder().encode(text);
}

export function formatBytes({ buffer, byteOffset, length }: Uint8Array): string {
  return `\\x${Buffer.from(buffer, byteOffset, length).toString('hex')}`;
}

/** Blanks may stand between the pairs of digits. */
function fromHex(text: string): Uint8Array {
  const runs = text.slice(2).split(/\s+/);
  if (runs.some((run) => run.length % 2 !== 0 || /[^\da-f]/i.test(run))) invalidInput('bytes', text);
  return new Uint8Array(Buffer.from(runs.join(''), 'hex'));
}

export function parseBytes(text: string): Uint8Array {
  if (text.startsWith('\\x')) return fromHex(text);
  const unescaped = Buffer.from(text)
    .toString('latin1')
    .replace(/\\(\\|[0-3][0-7]{2})?/g, (_, escape: string | undefined) => {
      if (escape === undefined) invalidInput('bytes', text);
      return escape === '\\' ? escape : String.fromCharCode(parseInt(escape, 8));
    });
  return new Uint8Array(Buffer.from(unescaped, 'latin1'));
}
