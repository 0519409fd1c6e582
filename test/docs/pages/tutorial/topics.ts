example('// src/topics.ts');
