import { RingsideError } from '../../../data/src/index.js';

/** For what no Postgres sends. Something between it and us may have damaged it, so a new connection can help. */
export function malformed(what: string, reason: string): RingsideError {
  return new RingsideError('POSTGRES_FAILED', `Postgres sent a malformed ${what}: ${reason}.`);
}

/** A byte that marks the kind of a message or a value, as an error shows it. */
export function shown(byte: number): string {
  return byte > 32 && byte < 127
    ? `"${String.fromCharCode(byte)}"`
    : `0x${byte.toString(16).padStart(2, '0')}`;
}
