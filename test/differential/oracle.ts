import { PGlite } from '@electric-sql/pglite';
import type { Write } from './commits.js';
import { forPostgres } from './dialect.js';
import type { View } from './scenario.js';
import { COLUMNS, literal, ORIGIN, specsOf, tableNamed, TABLES, type Table } from './sources.js';

const postgresType = (spec: string) =>
  spec.replace('?', '').replace('double', 'float8').replace('bytes', 'bytea').replace('json', 'jsonb');
const cell = (row, name: string) => literal(COLUMNS[name]?.type ?? 'timestamp', row[name]);
const time = (value: number) => (value === -Infinity ? `'-infinity'` : literal('timestamp', value));

/**
 * Postgres's answers. A table keeps every version of every row, with the commit that added it and the one that removed
 * it, and the watermark before each. From those a query works out which changes its view has accepted.
 */
export class Oracle {
  private readonly db = new PGlite();
  private commits = 0;
  private now = ORIGIN;
  private readonly marks = new Map<string, number>();
  /** The cells of each key's current row. */
  private readonly current = new Map<string, string>();

  async reset(): Promise<void> {
    this.commits = 0;
    this.now = ORIGIN;
    this.current.clear();
    for (const { name } of TABLES) this.marks.set(name, -Infinity);
    const tables = TABLES.map((table) => {
      const columns = specsOf(table).map(
        ([name, spec]) => `${name} ${postgresType(spec)}${spec.startsWith('text') ? ' COLLATE "C"' : ''}`,
      );
      return `CREATE TABLE ${table.name} (${columns}, _added int, _added_mark timestamp,
        _removed int, _removed_mark timestamp, _arrival serial)`;
    });
    await this.db.exec(`
      SET timezone = 'UTC'; DEALLOCATE ALL; DROP SCHEMA public CASCADE; CREATE SCHEMA public;
      CREATE TABLE marks (name text, mark timestamp); ${tables.join(';')}`);
  }

  async create({ name, sql, types }: View): Promise<void> {
    const cells = types.map((type, n) =>
      type === 'timestamp' || type === 'date' ? `(extract(epoch FROM c${n}) * 1000)::text` : `c${n}::text`,
    );
    await this.db.exec(`
      CREATE VIEW ${name} AS SELECT * FROM (${forPostgres(sql, this.commits)}) q OFFSET 0;
      PREPARE read_${name} AS SELECT ${cells} FROM ${name}`);
  }

  advance(by: number): void {
    this.now += by;
  }

  async commit(writes: Write[]): Promise<void> {
    this.commits++;
    const statements = writes.flatMap((write) => this.statements(tableNamed(write.source), write));
    for (const write of writes) {
      const { delay } = tableNamed(write.source);
      const reached = [this.marks.get(write.source)];
      if ('watermark' in write) reached.push(write.watermark);
      if ('push' in write && delay !== undefined)
        reached.push(...write.push.map(({ ts }) => Number(ts) - delay));
      this.marks.set(write.source, Math.max(...reached));
    }
    await this.db.exec(statements.join(';'));
  }

  /** The rows of each view, as text. */
  async answers(views: View[]): Promise<(string | null)[][][]> {
    const marks = [...this.marks, ['now', this.now] as const].map(
      ([name, mark]) => `('${name}', ${time(mark)})`,
    );
    const reads = views.map(({ name }) => `EXECUTE read_${name}`);
    const script = ['DELETE FROM marks', `INSERT INTO marks VALUES ${marks}`, ...reads].join(';');
    const results = await this.db.exec(script, { rowMode: 'array' });
    return results.slice(2).map(({ rows }) => rows as string[][]);
  }

  close(): Promise<void> {
    return this.db.close();
  }

  private statements(table: Table, write: Write): string[] {
    const stamp = `${this.commits}, ${time(this.marks.get(table.name))}`;
    const insert = (cells: string) => `INSERT INTO ${table.name} VALUES (${cells}, ${stamp})`;
    const replace = (row, cells?: string) => {
      if (!table.key) return [insert(cells)];
      const found = table.key.map((name) => `${table.name}.${name} = ${cell(row, name)}`).join(' AND ');
      if (this.current.get(found) === cells) return [];
      this.current.set(found, cells);
      const remove = `UPDATE ${table.name} SET (_removed, _removed_mark) = (${stamp}) WHERE _removed IS NULL AND ${found}`;
      return cells ? [remove, insert(cells)] : [remove];
    };
    if ('delete' in write) return write.delete.flatMap((key) => replace(key));
    if (!('push' in write)) return [];
    return write.push.flatMap((row) =>
      replace(
        row,
        specsOf(table)
          .map(([name]) => cell(row, name))
          .join(),
      ),
    );
  }
}
