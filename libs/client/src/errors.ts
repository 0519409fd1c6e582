import type { ClientError } from './api.js';

/** `instanceof RingsideError` goes by the name, so it holds for these, and the class stays out of the bundle. */
export function clientError(code: ClientError['code'], message: string): ClientError {
  return Object.assign(new Error(message), { name: 'RingsideError', code });
}

/** For what was thrown while reading a message. */
export function asClientError(error: Error): ClientError {
  if (error.name === 'RingsideError') return error as ClientError;
  return clientError('INVALID_MESSAGE', `The server sent what this client cannot read: ${error.message}`);
}

/** Calls the user's listener, whose failure must cost the connection and other listeners nothing. */
export function tell(listener: () => unknown): void {
  const report = (error: unknown): void => console.error('A Ringside listener failed.', error);
  try {
    const result = listener();
    if (result instanceof Promise) result.catch(report);
  } catch (error) {
    report(error);
  }
}
