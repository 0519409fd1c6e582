import { pushDown } from './filters.js';
import type { Mapping } from './mapping.js';
import { blame, compileBuilder, passes, type Cells, type Matcher, type Row } from './rows.js';
import { quote } from './quote.js';
import type { Session } from './session.js';

const MAX_ROWS = 4096;
/** Each fetch is sized by the last one's rows to bring about so many characters. */
const FETCH_SIZE = 4 * 2 ** 20;

export interface CopyTarget {
  readonly matches: Matcher | undefined;
  readonly write: (rows: Row[]) => unknown;
  /** Sees each row that is kept, as it came. */
  readonly inspect?: (cells: Cells) => void;
}

/** Reads a table in the session's transaction, a bounded batch at a time. */
export async function copyTable(session: Session, mapping: Mapping, target: CopyTarget): Promise<void> {
  const { columns, sql } = mapping;
  const build = compileBuilder(mapping, [...columns.keys()]);
  const filter = pushDown(mapping);
  const list = columns.map(({ theirs }) => quote(theirs.name)).join(', ');
  await session.query(
    `DECLARE copied NO SCROLL CURSOR FOR SELECT ${list} FROM ${sql} ${filter.sql}`,
    filter.values,
  );
  for (let count = 16; ;) {
    const fetched = await session.query(`FETCH ${count} FROM copied`);
    const rows: Row[] = [];
    let size = 1;
    for (const cells of fetched) {
      for (const cell of cells) size += cell?.length ?? 0;
      const row = build(cells);
      if (!passes(mapping, target.matches, row)) continue;
      rows.push(row);
      target.inspect?.(cells);
    }
    try {
      if (rows.length > 0) await target.write(rows);
    } catch (error) {
      throw blame(mapping, rows, error);
    }
    if (fetched.length < count) break;
    count = Math.min(MAX_ROWS, count * 4, Math.ceil((count * FETCH_SIZE) / size));
  }
  await session.query('CLOSE copied');
}
