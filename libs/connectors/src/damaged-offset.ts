import { preview, RingsideError } from '../../data/src/index.js';

/** For a stored offset that has its connector's kind and version, but not its form. */
export function damagedOffset(owner: string, body: string): RingsideError {
  return new RingsideError(
    'UNKNOWN_FORMAT',
    `${owner}: its stored offset ${preview(body)} is damaged. Restore Redis's data, or give the connector another "name".`,
  );
}
