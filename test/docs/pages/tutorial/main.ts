compiledOnly('// src/main.ts', "The tutorial's own suite runs it.");
