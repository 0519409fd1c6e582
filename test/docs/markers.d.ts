// What a fixture in pages/ calls to take in a block of its page. splice.js replaces each call before compiling.
// `find` is any text that exactly one of the page's blocks holds.

/** Text of the block, and the fixture's expression that takes its place. Every address must be replaced. */
type Replacements = Record<string, unknown>;

/**
 * Puts a block's code here, with its imports at the top of the file. In a class, write `_ = example(find)`.
 * `const [a, b] = example(find)` also names the values of the block's expression statements.
 */
declare function example(find: string, replacements?: Replacements): never[];

/** A block's text, for the fixture to execute or to compare with what really happens. */
declare function block(find: string, replacements?: Replacements): string;

/** Type-checks a block, and does not run it. */
declare function compiledOnly(find: string, reason: string): void;

/** Passes over a block that is not TypeScript and that this suite cannot try. */
declare function notTried(find: string, reason: string): void;
