// Joins a fixture and the blocks of its page into one source, and remembers where each line came from.
import { readFileSync } from 'node:fs';
import ts from 'typescript';

const MARKERS = ['example', 'block', 'compiledOnly', 'notTried'];
/** Drawings, grammars and sample output, which a fixture may use but need not. */
const PROSE = ['', 'text'];
const ADDRESS =
  /\b(?:https?|wss?|rediss?|postgres(?:ql)?):\/\/\S*|\blocalhost\b|\b\d+(?:\.\d+){3}(?::\d+)?|\bport: [1-9]\d*|\blisten\([1-9]\d*/;

const parse = (name, text) => ts.createSourceFile(name, text, ts.ScriptTarget.Latest, true);
const lineAt = (text, offset) => text.slice(0, offset).split('\n').length;
const linesOf = (text, file, first) =>
  text.split('\n').map((code, index) => ({ code, origin: `${file}:${first + index}` }));

export class Page {
  problems = [];
  #used = new Set();

  constructor(file) {
    const text = readFileSync(file, 'utf8');
    this.file = file;
    this.blocks = [...text.matchAll(/^( *)```(\w*)\n(.*?)\n\1```$/gms)].map((match) => ({
      language: match[2],
      code: match[3],
      line: lineAt(text, match.index) + 1,
    }));
  }

  get examples() {
    return this.blocks.filter(({ language }) => !PROSE.includes(language));
  }

  get unused() {
    return this.examples.filter((block) => !this.#used.has(block));
  }

  take(find, origin) {
    const found = this.blocks.filter(({ code }) => code.includes(find));
    if (found.length === 1) this.#used.add(found[0]);
    else
      this.problems.push(`${origin}: ${found.length} blocks of ${this.file} hold "${find}", and one must.`);
    return found.length === 1 ? found[0] : undefined;
  }
}

function markersIn(node, found = []) {
  if (ts.isCallExpression(node) && MARKERS.includes(node.expression.getText())) found.push(node);
  else ts.forEachChild(node, (child) => void markersIn(child, found));
  return found;
}

/** One import for each name, so that two blocks may both import it. */
function importsOf({ importClause: clause, moduleSpecifier }) {
  const from = moduleSpecifier.getText();
  if (!clause) return [`import ${from};`];
  const { name, namedBindings: bindings } = clause;
  const parts = bindings?.elements?.map((each) => `{ ${each.getText()} }`) ?? [bindings?.getText()];
  const type = clause.isTypeOnly ? 'type ' : '';
  return [name?.text, ...parts].filter(Boolean).map((part) => `import ${type}${part} from ${from};`);
}

/** Lifts out a block's imports and names its values, leaving every line where it was. */
function adapt(code, { nested, valuePrefix }) {
  const edits = [];
  const imports = [];
  const values = [];
  for (const statement of parse('block.tsx', code).statements) {
    const start = statement.getStart();
    const exported = statement.modifiers?.find(({ kind }) => kind === ts.SyntaxKind.ExportKeyword);
    if (ts.isImportDeclaration(statement)) {
      imports.push(...importsOf(statement).map((text) => ({ text, line: lineAt(code, start) })));
      edits.push([start, statement.end, statement.getText().replace(/[^\n]/g, '')]);
    } else if (exported && nested) {
      edits.push([exported.getStart(), exported.end, '']);
    } else if (valuePrefix && ts.isExpressionStatement(statement)) {
      values.push(`${valuePrefix}_${values.length}`);
      edits.push([start, start, `const ${values.at(-1)} = `]);
    }
  }
  for (const [start, end, text] of edits.reverse()) code = code.slice(0, start) + text + code.slice(end);
  return { code, imports, values };
}

function replacementsOf(call, block, page, origin) {
  const pairs = (call.arguments[1]?.properties ?? []).map(({ name, initializer }) => [
    name.text,
    (initializer ?? name).getText().replace(/\s*\n\s*/g, ' '),
  ]);
  let rest = block.code;
  for (const [text] of pairs) {
    if (!rest.includes(text)) page.problems.push(`${origin}: the block has no "${text}" to replace.`);
    rest = rest.replaceAll(text, '_');
  }
  for (const { code, origin } of linesOf(rest, page.file, block.line)) {
    const address = ADDRESS.exec(code.replace(/(^|\s)(\/\/|#) .*/, ''))?.[0];
    if (address) page.problems.push(`${origin}: the fixture must replace the address ${address}`);
  }
  return pairs;
}

/** Gives the node that a marker stands for, the lines that take its place, and their imports. */
function expand(call, page, origin) {
  const marker = call.expression.getText();
  const own = (code) => ({ code, origin });
  const block = page.take(call.arguments[0].text, origin);
  if (!block) return { node: call, lines: [own('(undefined as any)')] };
  const typed = ['ts', 'tsx'].includes(block.language);
  if (typed && (marker === 'block' || marker === 'notTried'))
    page.problems.push(`${origin}: a TypeScript block must be compiled.`);
  const runs = marker === 'example' || marker === 'block';
  if (!runs && !call.arguments[1]?.text) page.problems.push(`${origin}: ${marker} needs a reason.`);
  if (marker === 'notTried') return { node: call, lines: [own('')] };

  const pairs = runs ? replacementsOf(call, block, page, origin) : [];
  if (marker === 'block') {
    const calls = pairs.map(([text, by]) => `.replaceAll(${JSON.stringify(text)}, () => String(${by}))`);
    return { node: call, lines: [own(JSON.stringify(block.code) + calls.join(''))] };
  }

  const text = pairs.reduce((code, [text, by]) => code.replaceAll(text, () => by), block.code);
  if (ts.isPropertyDeclaration(call.parent))
    return { node: call.parent, lines: linesOf(text, page.file, block.line) };
  const names = ts.isVariableDeclaration(call.parent) ? call.parent.name.getText() : undefined;
  const node = ts.findAncestor(call, ts.isStatement);
  const { code, imports, values } = adapt(text, {
    nested: !runs || !ts.isSourceFile(node.parent),
    valuePrefix: names && `value${call.pos}`,
  });
  const lines = linesOf(code, page.file, block.line);
  if (names) lines.push(own(`const ${names} = [${values.join(', ')}] as const;`));
  return {
    node,
    lines: runs ? lines : [own('void (async () => {'), ...lines, own('});')],
    imports: imports.map(({ text, line }) => ({
      code: text,
      origin: `${page.file}:${block.line + line - 1}`,
    })),
  };
}

/** Gives a fixture's lines, each as `{ code, origin }`, with the page's blocks in place of its markers. */
export function splice(file, page) {
  const text = readFileSync(file, 'utf8');
  const source = parse(file, text);
  const imported = new Set(source.statements.filter(ts.isImportDeclaration).flatMap(importsOf));
  const head = [];
  const body = [];
  let done = 0;
  const append = ([first, ...rest], sameLine) => {
    if (sameLine && body.length) body.at(-1).code += first.code;
    else body.push(first);
    body.push(...rest);
  };
  let inline = false;
  for (const call of markersIn(source)) {
    const { node, lines, imports = [] } = expand(call, page, `${file}:${lineAt(text, call.getStart())}`);
    append(linesOf(text.slice(done, node.getStart()), file, lineAt(text, done)), inline);
    inline = node === call;
    append(lines, inline);
    head.push(...imports.filter(({ code }) => !imported.has(code) && imported.add(code)));
    done = node.end;
  }
  append(linesOf(text.slice(done), file, lineAt(text, done)), inline);
  return [...head, ...body];
}
