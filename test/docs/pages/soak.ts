notTried('npm run soak', 'It takes many minutes. soak.spec.ts runs a short one.');
