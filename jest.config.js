// Suites in test/ import the built package by its name, as users do. Specs in libs/ import their own source.
export default {
  roots: ['<rootDir>/libs', '<rootDir>/test'],
  testRegex: '\\.spec\\.ts$',
  extensionsToTreatAsEsm: ['.ts'],
  moduleNameMapper: { '^(\\.{1,2}/.*)\\.js$': ['$1.js', '$1'] },
  transform: { '\\.ts$': ['ts-jest', { useESM: true, tsconfig: 'tsconfig.json' }] },
  testEnvironment: './test/environment.js',
  testTimeout: 60_000,
  maxWorkers: 2,
};
