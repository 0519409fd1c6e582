example('// src/app.module.ts');
