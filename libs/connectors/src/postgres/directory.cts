// CommonJS in both builds, which is the one way to learn this folder that compiles in both.
export = __dirname;
