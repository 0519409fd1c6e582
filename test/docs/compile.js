// node test/docs/compile.js <folder> <page>...
// Splices the pages' fixtures into the folder, compiles them as one program, and prints a report as JSON.
// The folder lies in the package, so `nestjs-ringside` resolves to what is built, as it does for a user.
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, dirname, join, relative, resolve } from 'node:path';
import ts from 'typescript';
import { Page, splice } from './splice.js';

const HOME = 'test/docs';
/** A new Nest app's options, with `strict`. */
const OPTIONS = {
  target: 'es2023',
  lib: ['es2023', 'esnext.disposable'],
  module: 'nodenext',
  types: ['node'],
  jsx: 'react-jsx',
  strict: true,
  isolatedModules: true,
  experimentalDecorators: true,
  emitDecoratorMetadata: true,
  skipLibCheck: true,
  sourceMap: true,
};

const [folder, ...files] = process.argv.slice(2);
/** By the path of a spliced source: its page, and where each of its lines came from. */
const sources = new Map();

function fixturesOf(page) {
  const name = basename(page.file, '.md').toLowerCase();
  const stem = join(page.file.startsWith(HOME) ? dirname(page.file) : join(HOME, 'pages'), name);
  if (!existsSync(stem)) return [`${stem}.ts`].filter(existsSync);
  const names = readdirSync(stem, { recursive: true }).filter((name) => /\.tsx?$/.test(name));
  return names.map((name) => join(stem, name));
}

function write(file, page, lines) {
  const path = resolve(folder, relative(HOME, file));
  // The other suites' rigs stay where they are, for Jest to load.
  const relocate = (whole, target) => {
    const real = resolve(dirname(file), target);
    return real.startsWith(resolve(HOME, '..')) && !real.startsWith(resolve(HOME))
      ? `from '${relative(dirname(path), real)}'`
      : whole;
  };
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, lines.map(({ code }) => code.replace(/from '(\.\.\/[^']+)'/, relocate)).join('\n'));
  sources.set(path, { page, origins: lines.map(({ origin }) => origin) });
  return path.replace(/\.tsx?$/, '.js');
}

const pages = files.map((file) => new Page(file));
for (const name of readdirSync(HOME).filter((name) => /(?<!\.d)\.ts$/.test(name))) {
  const shared = join(HOME, name);
  const lines = readFileSync(shared, 'utf8').split('\n');
  write(
    shared,
    undefined,
    lines.map((code, index) => ({ code, origin: `${shared}:${index + 1}` })),
  );
}
for (const page of pages) {
  const written = fixturesOf(page).map((file) => write(file, page, splice(file, page)));
  page.entry = written.length === 1 ? written[0] : written.find((path) => basename(path) === 'index.js');
  if (written.length && !page.entry) page.problems.push(`${page.file}: its fixtures have no index.ts.`);
  // An address that is left as written must never be contacted.
  if (page.problems.length) page.entry = undefined;
  for (const { line } of page.unused)
    page.problems.push(`${page.file}:${line}: no fixture in ${HOME}/pages uses this block.`);
}

const program = ts.createProgram(
  [...sources.keys()],
  ts.convertCompilerOptionsFromJson(OPTIONS, '.').options,
);
for (const [path, { page, origins }] of sources) {
  const source = program.getSourceFile(path);
  for (const fault of [
    ...program.getSyntacticDiagnostics(source),
    ...program.getSemanticDiagnostics(source),
  ]) {
    const origin = origins[source.getLineAndCharacterOfPosition(fault.start).line];
    const problem = `${origin}: ${ts.flattenDiagnosticMessageText(fault.messageText, '\n')}`;
    for (const each of page ? [page] : pages) each.problems.push(problem);
  }
  program.emit(source);
}

console.log(
  JSON.stringify({
    pages: Object.fromEntries(pages.map(({ file, entry, problems }) => [file, { entry, problems }])),
    origins: Object.fromEntries([...sources].map(([path, { origins }]) => [path, origins])),
  }),
);
