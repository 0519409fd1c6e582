// Installs what is missing, then builds what is out of date: node build.js [package] [server] [demo] [bench] [soak]
// It runs on a fresh clone, so it imports nothing but Node until it has installed.
// It prints to stderr, which keeps `--json` output clean.
import { execFileSync, execSync } from 'node:child_process';
import {
  chmodSync,
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';

const TARGETS = {
  package: { projects: ['esm', 'cjs'], sources: ['libs'] },
  server: { projects: ['server'], sources: ['libs', 'apps/server'] },
  demo: { projects: ['demo'], sources: ['libs', 'apps/demo'] },
  bench: { projects: ['bench'], sources: ['libs', 'bench'] },
  soak: { projects: ['soak'], sources: ['libs', 'soak'] },
};
const stdio = ['ignore', 2, 2];

function install() {
  const { dependencies, devDependencies } = JSON.parse(readFileSync('package.json', 'utf8'));
  const names = Object.keys({ ...dependencies, ...devDependencies });
  if (names.every((name) => existsSync(join('node_modules', name, 'package.json')))) return;
  execSync('npm ci --include=dev --ignore-scripts --no-audit --no-fund --loglevel=error', { stdio });
}

function lastChange(folders) {
  const files = folders.flatMap((folder) =>
    readdirSync(folder, { recursive: true }).map((file) => join(folder, file)),
  );
  return Math.max(...[...files, 'tsconfig.json', 'package.json'].map((file) => statSync(file).mtimeMs));
}

/** Most declarations describe modules that no entry point's types refer to, and would only fill the tarball. */
function pruneDeclarations(output) {
  const targets = readFileSync('package.json', 'utf8').match(/dist\/[^"]+\.d\.ts/g);
  const used = new Set(targets.map((file) => join(file)).filter((file) => file.startsWith(output)));
  for (const file of used) {
    const code = readFileSync(file, 'utf8').replace(/\/\*\*[^]*?\*\//g, '');
    for (const [, path, c] of code.matchAll(/['"](\.\.?\/[^'"]+)\.(c?)js['"]/g))
      used.add(join(dirname(file), `${path}.d.${c}ts`));
  }
  for (const name of readdirSync(output, { recursive: true }))
    if (/\.d\.c?ts$/.test(name) && !used.has(join(output, name))) rmSync(join(output, name));
}

async function bundlePage(outdir) {
  const esbuild = await import('esbuild');
  await esbuild.build({
    entryPoints: ['apps/demo/page/main.ts', 'apps/demo/page/board.css'],
    // This one has no `paths`, so the client comes from the built package, as a user's does.
    tsconfig: 'apps/demo/tsconfig.json',
    outdir,
    bundle: true,
    format: 'esm',
    minify: true,
    sourcemap: true,
  });
  cpSync('apps/demo/public', outdir, { recursive: true });
  cpSync('node_modules/vega-datasets/data/us-10m.json', join(outdir, 'us-10m.json'));
}

async function build(project, sources) {
  const stamp = join('dist', `.${project}-built`);
  const output = join('dist', project);
  if (existsSync(stamp) && existsSync(output) && statSync(stamp).mtimeMs > lastChange(sources)) return;
  console.error(`Building ${project}`);
  rmSync(stamp, { force: true });
  rmSync(output, { recursive: true, force: true });
  mkdirSync(output, { recursive: true });
  execFileSync(process.execPath, ['node_modules/@nestjs/cli/bin/nest.js', 'build', project], { stdio });
  if (TARGETS.package.projects.includes(project)) pruneDeclarations(output);
  if (project === 'cjs') writeFileSync(join(output, 'package.json'), '{ "type": "commonjs" }\n');
  if (project === 'server') chmodSync(join(output, 'main.js'), 0o755);
  if (project === 'demo') await bundlePage(join(output, 'public'));
  writeFileSync(stamp, '');
}

process.chdir(import.meta.dirname);
install();
for (const name of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(TARGETS)) {
  if (!(name in TARGETS)) throw new Error(`No target "${name}". Use ${Object.keys(TARGETS).join(', ')}.`);
  for (const project of TARGETS[name].projects) await build(project, TARGETS[name].sources);
}
