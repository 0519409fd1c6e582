import js from '@eslint/js';
import { createNodeResolver, importX } from 'eslint-plugin-import-x';
import globals from 'globals';
import tseslint from 'typescript-eslint';

/** The libraries that each library may import. */
const LAYERS = {
  ring: [],
  data: [],
  sql: ['data'],
  views: ['data', 'sql'],
  delivery: ['data', 'sql'],
  threads: ['ring', 'data'],
  core: ['ring', 'data', 'sql', 'views', 'delivery', 'threads'],
  nest: ['core'],
  client: ['data'],
  connectors: ['data', 'core', 'client'],
  cluster: ['data', 'core'],
  gateway: ['data', 'core', 'nest', 'client'],
};

const forbid = (files, ...patterns) => ({
  files,
  ignores: ['**/*.spec.ts'],
  rules: { 'no-restricted-imports': ['error', { patterns }] },
});
const NO_NEST = { group: ['@nestjs/*', 'rxjs'], message: 'Only libs/nest and libs/gateway know Nest.' };

export default tseslint.config(
  { ignores: ['dist', 'coverage'] },
  js.configs.recommended,
  { languageOptions: { globals: globals.node } },
  {
    files: ['**/*.ts', '**/*.cts'],
    extends: [tseslint.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: false, project: './tsconfig.json' } },
    rules: { '@typescript-eslint/explicit-module-boundary-types': 'error' },
  },
  {
    files: ['apps/demo/page/**/*.ts'],
    languageOptions: { parserOptions: { project: './apps/demo/page/tsconfig.json' } },
  },
  {
    files: ['test/**/*.ts', '**/*.spec.ts'],
    extends: [tseslint.configs.disableTypeChecked],
    rules: { '@typescript-eslint/explicit-module-boundary-types': 'off' },
  },
  // The manual's code blocks are spliced into these, and use what they declare.
  { files: ['test/docs/{pages,faulty}/**'], rules: { '@typescript-eslint/no-unused-vars': 'off' } },
  {
    files: ['libs/**/*.ts'],
    plugins: { 'import-x': importX },
    settings: {
      'import-x/extensions': ['.ts', '.cts'],
      'import-x/parsers': { '@typescript-eslint/parser': ['.ts', '.cts'] },
      'import-x/resolver-next': [
        createNodeResolver({ extensionAlias: { '.js': ['.ts', '.js'], '.cjs': ['.cts'] } }),
      ],
    },
    rules: {
      'no-restricted-syntax': [
        'error',
        ...[
          "MetaProperty[meta.name='import']",
          ':matches(AwaitExpression, ForOfStatement[await=true], VariableDeclaration[kind="await using"]):not(:function *)',
        ].map((selector) => ({ selector, message: 'The CommonJS build cannot express this.' })),
      ],
      'import-x/no-cycle': ['error', { ignoreExternal: true }],
      'import-x/no-restricted-paths': [
        'error',
        {
          zones: Object.entries(LAYERS).map(([lib, allowed]) => ({
            target: `./libs/${lib}`,
            from: './libs',
            except: [lib, ...allowed].map((name) => `./${name}`),
          })),
        },
      ],
    },
  },
  { files: ['libs/**/*.spec.ts'], rules: { 'no-restricted-syntax': 'off' } },
  forbid(['libs/{ring,sql,views,threads,core,connectors,cluster}/**'], NO_NEST),
  forbid(['libs/{data,client}/**'], NO_NEST, { group: ['node:*'], message: 'It must run in a browser.' }),
  forbid(['libs/delivery/**'], NO_NEST, {
    group: ['node:worker_threads'],
    message: 'Delivery knows no threads.',
  }),
  forbid(['apps/**'], { group: ['**/libs/**'], message: 'Apps use the public exports.' }),
);
