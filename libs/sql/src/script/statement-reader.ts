import type { TokenCursor } from '../parse/tokens.js';
import { Refusal, unsupported } from '../refusal.js';
import type { Name, Option, Statement } from '../statement.js';
import { readOptions } from './fragments.js';
import { readSourceElements } from './source-elements.js';
import { readQuery, startsQuery } from './view-query.js';

const STATEMENTS =
  'A script has CREATE SOURCE, CREATE MATERIALIZED VIEW, CREATE SINK, DROP, SHOW and EXPLAIN.';
const WRITES = /^(insert|update|delete|merge|copy|truncate)$/;
const OTHER_STATEMENTS =
  /^(abort|alter|analy[sz]e|begin|call|checkpoint|close|cluster|comment|commit|deallocate|declare|discard|do|end|execute|fetch|grant|import|listen|load|lock|move|notify|prepare|reassign|refresh|reindex|release|reset|revoke|rollback|savepoint|security|set|start|unlisten|vacuum)$/;

/** Reads the words that are ours in one statement, and hands the rest to Postgres's parser. */
export class StatementReader {
  private readonly at: number;

  constructor(
    private readonly owner: string,
    private readonly script: string,
    private readonly cursor: TokenCursor,
  ) {
    this.at = cursor.at;
  }

  read(): Statement {
    const { cursor, at } = this;
    if (cursor.take('create')) return this.create();
    if (cursor.take('drop')) return this.drop();
    if (cursor.take('show')) return this.show();
    if (cursor.take('explain')) return this.explain();
    if (startsQuery(cursor)) {
      throw unsupported(
        'a bare SELECT',
        at,
        'Put it in CREATE MATERIALIZED VIEW, and take a snapshot of that.',
      );
    }
    const word = cursor.next?.word ?? '';
    if (WRITES.test(word))
      throw unsupported(word.toUpperCase(), at, 'Write to a source with push() and delete().');
    if (OTHER_STATEMENTS.test(word)) throw unsupported(word.toUpperCase(), at, STATEMENTS);
    throw cursor.unexpected('CREATE, DROP, SHOW or EXPLAIN');
  }

  private kindOfTopic(verb: string): 'source' | 'view' | 'sink' {
    const { cursor } = this;
    if (cursor.take('source')) return 'source';
    if (cursor.take('sink')) return 'sink';
    if (cursor.take('materialized view') || cursor.take('view')) return 'view';
    if (cursor.take('or replace')) throw unsupported(`${verb} OR REPLACE`, this.at, 'DROP it first.');
    const word = cursor.next?.word ?? '';
    if (!/^[a-z]+$/.test(word) || word === 'materialized')
      throw cursor.unexpected('SOURCE, MATERIALIZED VIEW or SINK');
    const hint = word === 'table' ? 'A source with a PRIMARY KEY is a table.' : STATEMENTS;
    throw unsupported(`${verb} ${word.toUpperCase()}`, this.at, hint);
  }

  private create(): Statement {
    const { cursor, at } = this;
    const what = this.kindOfTopic('CREATE');
    const head = { at, ifNotExists: cursor.take('if not exists'), name: cursor.topic() };
    if (what === 'view') return { kind: 'createView', ...head, ...this.view() };
    if (cursor.next?.word === 'as') {
      const hint = `Create a view${what === 'sink' ? ', and then a sink FROM it' : ''}.`;
      throw unsupported(`CREATE ${what.toUpperCase()} ... AS`, cursor.at, hint);
    }
    if (what === 'sink') cursor.expect('from');
    const body =
      what === 'sink'
        ? { kind: 'createSink' as const, from: cursor.topic() }
        : { kind: 'createSource' as const, ...readSourceElements(this.script, cursor.bracketed()) };
    const options = distinct(this.options());
    cursor.expectEnd();
    return { ...head, ...body, options };
  }

  private options(): Option[] {
    return this.cursor.take('with') ? readOptions(this.script, this.cursor.bracketed()) : [];
  }

  private view(): Pick<Statement & { kind: 'createView' }, 'options' | 'query'> {
    const { cursor, script } = this;
    let columns: Name[] = [];
    if (cursor.take('(')) {
      columns = cursor.list(() => cursor.identifier());
      cursor.expect(')');
    }
    const leading = this.options();
    cursor.expect('as');
    const data = cursor.takeLast('with no data') ?? cursor.takeLast('with data');
    if (data !== undefined) {
      throw unsupported('WITH [NO] DATA', data, 'A view starts full, unless it is WITH (bootstrap = false).');
    }
    const options = distinct([...leading, ...readOptions(script, cursor.takeLastBracketed('with'))]);
    return { options, query: readQuery(this.owner, script, cursor, columns) };
  }

  private drop(): Statement {
    const { cursor, at } = this;
    const what = this.kindOfTopic('DROP');
    const ifExists = cursor.take('if exists');
    const names = cursor.list(() => cursor.topic());
    const cascade = !cursor.take('restrict') && cursor.take('cascade');
    cursor.expectEnd();
    return { kind: 'drop', at, what, names, ifExists, cascade };
  }

  private show(): Statement {
    const { cursor, at } = this;
    if (cursor.take('columns')) {
      cursor.expect('from');
      const from = cursor.topic();
      cursor.expectEnd();
      return { kind: 'show', at, what: 'columns', from };
    }
    const what = cursor.take('materialized views')
      ? 'views'
      : (['sources', 'views', 'sinks'] as const).find((word) => cursor.take(word));
    const choices = 'SOURCES, VIEWS, SINKS or COLUMNS FROM a topic';
    if (!cursor.next && !what) throw cursor.unexpected(choices);
    if (!what) throw unsupported('this SHOW', cursor.at, `Show ${choices}.`);
    cursor.expectEnd();
    return { kind: 'show', at, what };
  }

  private explain(): Statement {
    const { cursor, at } = this;
    const [first, second] = cursor.rest().map(({ word }) => word);
    const option = first === '(' ? second : second && first;
    if (/^(analy[sz]e|verbose|costs|format|buffers|timing|summary|settings)$/.test(option ?? '')) {
      throw unsupported(`EXPLAIN ${option.toUpperCase()}`, cursor.at, 'EXPLAIN takes no options.');
    }
    if (startsQuery(cursor))
      return { kind: 'explain', at, query: readQuery(this.owner, this.script, cursor) };
    if (cursor.take('create')) {
      const created = this.create();
      if (created.kind === 'createView')
        return { kind: 'explain', at, query: created.query, options: created.options };
      throw unsupported(
        'EXPLAIN of CREATE SOURCE or CREATE SINK',
        at,
        'Create it, and then EXPLAIN its name.',
      );
    }
    const target = cursor.topic();
    cursor.expectEnd();
    return { kind: 'explain', at, target };
  }
}

function distinct(options: Option[]): Option[] {
  const seen = new Set<string>();
  for (const { name, at } of options) {
    if (seen.has(name)) throw new Refusal(`the option ${name} is given twice.`, at);
    seen.add(name);
  }
  return options;
}
