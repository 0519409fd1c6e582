// CommonJS in both builds, which is the one way to load a package on use, and at once, that compiles in both.
// eslint-disable-next-line @typescript-eslint/no-require-imports
export = (): unknown => require('ws');
