// CommonJS in both builds, so that an optional package can be loaded at the moment of its use, on any thread.
// eslint-disable-next-line @typescript-eslint/no-require-imports
export = (name: string): unknown => require(name);
