import { defineSource, ReactionManager, SourceManager, ViewManager, workerSource } from 'nestjs-ringside';
import { create } from './app.js';
import { connectors } from './workers/either-thread.js';

export const items = defineSource('items', { columns: { id: 'int', n: 'int' }, key: ['id'] });
export const numbers = defineSource('numbers', { columns: { n: 'int' } });
export const item = (id: number, n = id) => ({ id, n });
export const SOON = { backoff: 2 };
export const THREADS = ['the app’s thread', 'a worker'];
export const counter = () => new Int32Array(new SharedArrayBuffer(4));

/** One of the connectors in workers/either-thread.js. */
export function on(thread: string, sources, run: string, data = {}, options = {}) {
  const module = new URL('./workers/either-thread.js', import.meta.url);
  return thread === 'a worker'
    ? workerSource(sources, { module, data: { run, ...data }, ...options })
    : { sources: [sources].flat(), run: (context) => connectors[run](context, data), ...options };
}

/** An app that has not started, with its managers and their events. Its views run inline unless it says otherwise. */
export async function managed(options, metadata?) {
  const made = await create({ workers: 0, ...options }, metadata);
  const [sources, views, reactions] = [SourceManager, ViewManager, ReactionManager].map((token) =>
    made.app.get(token),
  );
  const events = [];
  for (const manager of [sources, views, reactions]) manager.events.subscribe((event) => events.push(event));
  const history = (name: string) =>
    events.filter((event) => event.name === name).map(({ type, state, phase }) => state ?? phase ?? type);
  const push = (source, rows, options?) => made.ringside.source(source).push(rows, options);
  const rows = async (topic) => {
    await made.ringside.settled();
    return (await made.subs.snapshot(topic)).rows.map((row) => ({ ...row })).sort((a, b) => a.id - b.id);
  };
  return { ...made, sources, views, reactions, events, history, push, rows };
}

export async function started(options, metadata?) {
  const made = await managed(options, metadata);
  await made.app.init();
  return made;
}

export function latch() {
  let open;
  const opened = new Promise<void>((resolve) => (open = resolve));
  return { open, opened };
}

export const aborted = (signal: AbortSignal) =>
  new Promise<void>((resolve) =>
    signal.aborted ? resolve() : signal.addEventListener('abort', () => resolve()),
  );

export const codeOf = (promise: Promise<unknown>) =>
  promise.then(
    () => 'resolved',
    (error) => error.code,
  );
