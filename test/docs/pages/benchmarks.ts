notTried('npm run bench', 'It takes most of an hour. reference.spec.ts checks that the script exists.');
