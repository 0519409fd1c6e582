// Which views go together. Views that feed each other are a graph, which runs on one thread. Graphs that share a source
// are a circuit, which has one journal. A graph that never slows its sources is a circuit of its own.
import type { Entry } from '../entry.js';
import type { ViewEntry } from './view-entry.js';

/** Groups views that are joined through the topics that `linksOf` gives. Each group keeps their order. */
function group(views: readonly ViewEntry[], linksOf: (view: ViewEntry) => readonly Entry[]): ViewEntry[][] {
  const parents = new Map<Entry, Entry>();
  const rootOf = (entry: Entry): Entry => {
    let root = entry;
    for (let parent; (parent = parents.get(root));) root = parent;
    if (root !== entry) parents.set(entry, root);
    return root;
  };
  for (const view of views) {
    for (const link of linksOf(view))
      if (rootOf(link) !== rootOf(view)) parents.set(rootOf(view), rootOf(link));
  }
  const groups = new Map<Entry, ViewEntry[]>();
  for (const view of views) {
    if (!groups.get(rootOf(view))?.push(view)) groups.set(rootOf(view), [view]);
  }
  return [...groups.values()];
}

const viewInputs = ({ inputs }: ViewEntry): Entry[] => inputs.filter(({ kind }) => kind === 'view');

export function graphsOf(views: readonly ViewEntry[]): ViewEntry[][] {
  return group(views, viewInputs);
}

export function circuitsOf(views: readonly ViewEntry[]): ViewEntry[][] {
  return group(views, (view) => (view.draft.backpressure === 'block' ? view.inputs : viewInputs(view)));
}

/** The thread that holds most of these views' state, or else the one with the fewest of `all`. */
export function threadFor(
  graph: readonly ViewEntry[],
  all: readonly ViewEntry[],
  threads: readonly number[],
): number {
  const on = (views: readonly ViewEntry[], thread: number): ViewEntry[] =>
    views.filter((view) => view.thread === thread);
  const weight = (thread: number): number =>
    on(graph, thread).reduce((sum, { gauges }) => sum + 1 + gauges.stateBytes, 0);
  return threads.toSorted((a, b) => weight(b) - weight(a) || on(all, a).length - on(all, b).length)[0];
}
