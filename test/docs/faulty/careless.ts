example('new URL');
