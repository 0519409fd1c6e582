// CommonJS in both builds, which is the one way for both to learn this folder.
// Bundled into an ES module it has no folder, and each file that is looked for there is reported missing.
export = typeof __dirname === 'string' ? __dirname : '<bundle>';
