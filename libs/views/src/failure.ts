import { RingsideError } from '../../data/src/index.js';

/** Whether it is the fault of one row's values, so that leaving the row out settles it. */
export function isRowFailure(error: unknown): error is RingsideError {
  return error instanceof RingsideError && error.code === 'EXPRESSION_FAILED';
}

export function stateFull(view: string, maxStateBytes: number): RingsideError {
  return new RingsideError(
    'STATE_FULL',
    `Its state outgrew maxStateBytes (${maxStateBytes.toLocaleString('en-US')} bytes). ` +
      'Raise maxStateBytes, or bound the query with a window, a time bound on its join or a tighter filter, and ' +
      'create the view again. EXPLAIN shows which state can grow.',
    { view, maxStateBytes },
  );
}

export function inputStopped(view: string, input: string): RingsideError {
  return new RingsideError('STOPPED', `It reads "${input}", which has stopped.`, {
    view,
    input,
  });
}

export function interrupted(view: string): RingsideError {
  return new RingsideError('STOPPED', 'It was dropped while it was still working on earlier commits.', {
    view,
  });
}
