example('// src/live.gateway.ts');
