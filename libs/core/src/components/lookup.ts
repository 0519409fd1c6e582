import { RingsideError, suggest, topicName } from '../../../data/src/index.js';
import type { Entry } from '../entry.js';
import { ReactionEntry } from '../reactions/reaction-entry.js';
import type { ComponentKind } from './events.js';
import type { ControlServices } from './services.js';

export type Component = Entry | ReactionEntry;

export function findComponent(
  owner: string,
  kind: ComponentKind,
  reference: unknown,
  { catalog, assembler }: ControlServices,
): Component {
  const name = topicName(reference, owner);
  const all: Component[] = kind === 'reaction' ? [...assembler.reactions.values()] : catalog.all;
  const ofKind = all.filter((each) => each.kind === kind);
  const found = ofKind.find((each) => each.name === name);
  if (found) return found;
  const hint = suggest(
    name,
    ofKind.map((each) => each.name),
  );
  throw new RingsideError('UNKNOWN_COMPONENT', `${owner}: there is no ${kind} "${name}". ${hint}`, {
    [kind]: name,
  });
}

/** All that is built on it, each before what it reads. */
export function dependentsOf(component: Component, { catalog, assembler }: ControlServices): Component[] {
  if (component instanceof ReactionEntry) return [];
  const family = component.family();
  const reactions = [...assembler.reactions.values()].filter(({ inputs }) =>
    inputs.some((each) => family.includes(each)),
  );
  return [
    ...reactions,
    ...catalog.all.filter((each) => each !== component && family.includes(each)).reverse(),
  ];
}
