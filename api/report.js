// Compares the built package's declarations with the reports in this folder, or with --write rewrites them.
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { CompilerState, Extractor, ExtractorConfig } from '@microsoft/api-extractor';

const root = join(import.meta.dirname, '..');
const manifest = join(root, 'package.json');

/** The name of each entry point's report, and its declarations. */
const entries = Object.entries(JSON.parse(readFileSync(manifest, 'utf8')).exports)
  .flatMap(([path, target]) => [
    [path.slice(2) || 'index', target.import],
    [`${path.slice(2)}-node`, target.node?.import],
  ])
  .filter(([, target]) => target)
  .map(([name, { types }]) => [`${name}.api.md`, join(root, types)]);

function configOf(folder, [reportFileName, mainEntryPointFilePath]) {
  const compilerOptions = {
    module: 'nodenext',
    lib: ['esnext'],
    types: ['node'],
    strict: true,
    skipLibCheck: true,
  };
  return ExtractorConfig.prepare({
    packageJsonFullPath: manifest,
    configObject: {
      projectFolder: root,
      mainEntryPointFilePath,
      newlineKind: 'lf',
      compiler: { overrideTsconfig: { compilerOptions, files: entries.map(([, file]) => file) } },
      apiReport: {
        enabled: true,
        reportFileName,
        reportFolder: folder,
        reportTempFolder: folder,
        // A type that an export refers to is promised as well, whether or not it has an exported name.
        includeForgottenExports: true,
      },
      messages: { compilerMessageReporting: { default: { logLevel: 'error' } } },
    },
  });
}

function extractReports() {
  const folder = mkdtempSync(join(tmpdir(), 'ringside-api-'));
  try {
    const compilerState = CompilerState.create(configOf(folder, entries[0]));
    const messageCallback = (message) => (message.handled = message.logLevel !== 'error');
    return new Map(
      entries.map(([name, file]) => {
        const config = configOf(folder, [name, file]);
        const { errorCount } = Extractor.invoke(config, { localBuild: true, compilerState, messageCallback });
        if (errorCount) throw new Error(`API Extractor could not read ${file}.`);
        // These marks follow doc comments, which may change freely.
        const marks = /^ *\/\/ (@public|\(undocumented\)|\(No @packageDocumentation).*\n/gm;
        return [name, readFileSync(join(folder, name), 'utf8').replace(marks, '')];
      }),
    );
  } finally {
    rmSync(folder, { recursive: true });
  }
}

const reports = extractReports();
const committed = readdirSync(import.meta.dirname).filter((name) => name.endsWith('.api.md'));
const problems = [];
for (const name of new Set([...committed, ...reports.keys()])) {
  const file = join(import.meta.dirname, name);
  const report = reports.get(name);
  if (/\bany\b/.test(report ?? '')) problems.push(`api/${name} has the type \`any\`.`);
  if (committed.includes(name) && readFileSync(file, 'utf8').replaceAll('\r\n', '\n') === report) continue;
  if (!process.argv.includes('--write'))
    problems.push(`api/${name} differs from the built package. Run \`npm run api\`, and review its diff.`);
  else if (report) writeFileSync(file, report);
  else rmSync(file);
}
for (const problem of problems) console.error(problem);
process.exitCode = problems.length ? 1 : 0;
