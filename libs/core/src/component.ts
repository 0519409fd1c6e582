export type ComponentState = 'starting' | 'running' | 'stopping' | 'stopped' | 'error';

const NEXT: Record<ComponentState, readonly ComponentState[]> = {
  starting: ['running', 'stopping', 'stopped', 'error'],
  running: ['stopping', 'stopped', 'error'],
  stopping: ['stopped', 'error'],
  stopped: [],
  error: [],
};

/** The state machine of anything that starts and stops. A move that has been overtaken by events is ignored. */
export class Lifecycle {
  state: ComponentState = 'starting';
  error: Error | undefined;
  /** It may be called within a write. */
  onMove: (() => void) | undefined = undefined;

  get ended(): boolean {
    return NEXT[this.state].length === 0;
  }

  /** Answers whether it moved. */
  moveTo(state: ComponentState): boolean {
    const allowed = NEXT[this.state].includes(state);
    if (!allowed) return false;
    this.state = state;
    this.onMove?.();
    return true;
  }

  fail(error: Error): boolean {
    if (!this.ended) this.error = error;
    return this.moveTo('error');
  }

  /** Begins again, after its end. */
  restart(): void {
    this.state = 'starting';
    this.error = undefined;
    this.onMove?.();
  }
}

/** The state of a component that stands on these: the worst of theirs, and stopped only once all have stopped. */
export function combine(
  parts: readonly Pick<Lifecycle, 'state' | 'error'>[],
): Pick<Lifecycle, 'state' | 'error'> {
  for (const state of ['error', 'starting', 'running', 'stopping'] as const) {
    const part = parts.find((lifecycle) => lifecycle.state === state);
    if (part) return { state, error: part.error };
  }
  return { state: 'stopped', error: undefined };
}
