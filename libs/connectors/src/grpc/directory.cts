// CommonJS in both builds, which is the one way for both to learn where they are.
export = __dirname;
