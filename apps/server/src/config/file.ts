import { readFileSync } from 'node:fs';
import { RingsideError } from 'nestjs-ringside/core';
import {
  isAlias,
  isMap,
  isNode,
  isPair,
  isScalar,
  isSeq,
  LineCounter,
  parseDocument,
  visit,
  type Document,
  type Node,
  type Pair,
  type Scalar,
  type YAMLError,
} from 'yaml';
import { Secrets } from './secrets.js';
import { offsetBefore, substitute, typed, type Replacement } from './variables.js';

export type Path = readonly (string | number)[];
/** A value's key, the value, or an offset in its text. */
export type Spot = 'key' | 'value' | number;

const QUOTE_IT = 'If it is text, put it in quotes.';

/** The parser's own messages for these quote the file, perhaps at a password. */
const SYNTAX: Partial<Record<YAMLError['code'], string>> = {
  BAD_DIRECTIVE: 'This directive is not valid.',
  BAD_DQ_ESCAPE: 'This escape is not valid. In single quotes a backslash is itself.',
  BAD_SCALAR_START: `A plain value cannot start with this character. ${QUOTE_IT}`,
  MULTIPLE_DOCS: 'The file must be one YAML document.',
  TAG_RESOLVE_FAILED: `This tag is not known. ${QUOTE_IT}`,
  UNEXPECTED_TOKEN: `YAML does not expect this here. ${QUOTE_IT}`,
};

function read(name: string): string {
  let bytes;
  try {
    bytes = readFileSync(name);
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    throw new RingsideError('INVALID_CONFIG', `${name}: The file cannot be read (${code}).`, { file: name });
  }
  try {
    const encoding = { fffe: 'utf-16le', feff: 'utf-16be' }[bytes.toString('hex', 0, 2)] ?? 'utf-8';
    return new TextDecoder(encoding, { fatal: true }).decode(bytes).replace(/\r\n?/g, '\n');
  } catch {
    throw new RingsideError('INVALID_CONFIG', `${name}: The file is not UTF-8. Save it as that.`, {
      file: name,
    });
  }
}

/** A YAML file with its variables replaced, and the way back from a value to its line. */
export class ConfigFile {
  readonly value: unknown;
  readonly secrets = new Secrets();
  private readonly text: string;
  private readonly lines = new LineCounter();
  private readonly document: Document;
  private readonly written = new Map<Node, { text: string; replacements: Replacement[] }>();

  constructor(
    readonly name: string,
    private readonly env: NodeJS.ProcessEnv,
  ) {
    this.text = read(name);
    const options = { lineCounter: this.lines, prettyErrors: false, merge: true, stringKeys: true };
    const document = (this.document = parseDocument(this.text, options));
    for (const problem of [...document.errors, ...document.warnings]) throw this.syntaxError(problem);
    visit(document, {
      Alias: (_, node) => {
        if (!node.resolve(document))
          throw this.errorAt(startOf(node), `This alias has no anchor. ${QUOTE_IT}`);
      },
      Pair: (_, { key, value }) => {
        if (value === null && /^\d+\)/.test(String(key)))
          throw this.errorAt(
            startOf(key),
            'Within { } a comma ends a value. Put the type in quotes, as in "numeric(10,2)".',
          );
        if (value === null) throw this.errorAt(startOf(key), 'A key needs ": " and a value.');
      },
      Scalar: (role, node, ancestors) => {
        if (role !== 'key') this.replaceVariables(node, ancestors.filter(isPair).at(-1));
      },
    });
    try {
      this.value = document.toJS();
    } catch (error) {
      throw this.errorAt(0, `${(error as Error).message}.`);
    }
  }

  /** Points as near to `path` as the file goes. */
  error(path: Path, spot: Spot, message: string): RingsideError {
    let [key, node]: unknown[] = [undefined, this.document.contents];
    for (const step of path) {
      const child = this.childOf(node, step);
      if (!child) break;
      [key, node] = child;
    }
    const scalar = this.resolve(node);
    if (typeof spot === 'number' && isScalar(scalar)) return this.errorWithin(scalar, spot, message);
    const isEmpty = isScalar(node) && node.value === null;
    return this.errorAt(startOf(spot === 'key' || isEmpty ? (key ?? node) : node), message);
  }

  private errorWithin(node: Scalar, offset: number, message: string): RingsideError {
    const variable = this.written
      .get(node)
      ?.replacements.find(
        ({ at, value, isDefault }) => !isDefault && offset >= at && offset < at + value.length,
      );
    // The message would quote a word of the value, which no mask matches.
    const reason = variable ? `The value of \${${variable.name}} is not valid here.` : message;
    return this.errorAt(this.offsetIn(node, offset), reason);
  }

  private errorAt(offset: number, message: string): RingsideError {
    const { line, col: column } = this.lines.linePos(offset);
    const place = { file: this.name, line, column };
    return new RingsideError(
      'INVALID_CONFIG',
      `${this.name}:${line}:${column}: ${this.secrets.hide(message)}`,
      place,
    );
  }

  private syntaxError({ code, message, pos: [at] }: YAMLError): RingsideError {
    if (this.text.slice(at - 1, at + 1) === '${')
      return this.errorAt(
        at - 1,
        'Within { } or [ ], a variable needs quotes. Or give each key a line of its own.',
      );
    const space = /(?<=^[ -]*|:)\u00a0/m.exec(this.text);
    if (space) return this.errorAt(space.index, 'This is a no-break space. YAML needs an ordinary one.');
    if (this.text.startsWith('```', at)) return this.errorAt(at, 'Remove this Markdown fence.');
    return this.errorAt(at, SYNTAX[code] ?? `${message.replace(/: \S.*/s, '')}.`);
  }

  private replaceVariables(node: Scalar, pair: Pair | undefined): void {
    if (typeof node.value === 'string') {
      const before = node.value;
      const { text, replacements } = substitute(before, this.env, (reason, offset) => {
        throw this.errorAt(this.offsetIn(node, offset), reason);
      });
      for (const { name, value, isDefault } of replacements)
        if (!isDefault) this.secrets.addVariable(name, value);
      this.written.set(node, { text: before, replacements });
      node.value = node.type === 'PLAIN' && replacements[0]?.reference === before ? typed(text) : text;
    }
    if (isScalar(pair?.key)) this.secrets.addValue(String(pair.key.value), String(node.value));
  }

  private resolve(node: unknown): unknown {
    return isAlias(node) ? node.resolve(this.document) : node;
  }

  private childOf(given: unknown, step: Path[number]): [key: unknown, value: unknown] | undefined {
    const node = this.resolve(given);
    if (isSeq(node)) return typeof step === 'number' ? [undefined, node.items[step]] : undefined;
    if (!isMap<Scalar>(node)) return undefined;
    const own = node.items.find(({ key }) => key.value === step);
    if (own) return [own.key, own.value];
    const merged = this.resolve(node.items.find(({ key }) => key.source === '<<')?.value);
    return (isSeq(merged) ? merged.items : [merged])
      .map((each) => (each ? this.childOf(each, step) : undefined))
      .find(Boolean);
  }

  /** Indentation, folding and quotes add to a text's visible characters but keep their order, so those are matched one by one. */
  private offsetIn(node: Scalar, offset: number): number {
    const { text = String(node.value), replacements = [] } = this.written.get(node) ?? {};
    const [start, end] = node.range ?? [0, 0];
    const isBlock = node.type === 'BLOCK_LITERAL' || node.type === 'BLOCK_FOLDED';
    let next = isBlock ? this.text.indexOf('\n', start) : start + Number(node.type !== 'PLAIN');
    let found = start;
    const visible = text.slice(0, offsetBefore(offset, replacements) + 1).replace(/\s/g, '');
    for (const unit of visible.split('')) {
      const at = this.text.indexOf(unit, next);
      if (at < 0 || at >= end) break;
      [found, next] = [at, at + 1];
    }
    return found;
  }
}

function startOf(node: unknown): number {
  return (isNode(node) && node.range?.[0]) || 0;
}
