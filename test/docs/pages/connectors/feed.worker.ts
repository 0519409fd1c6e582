async function* openFeed(url: string, options: { signal: AbortSignal }) {
  yield { id: 1, price: url.length };
}

example('// feed.worker.ts');
