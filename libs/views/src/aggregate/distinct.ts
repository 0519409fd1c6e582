import type { Field } from '../../../sql/src/runtime.js';
import { keyCode, termOf } from '../state/key-code.js';
import { codeOf, type Part } from './part.js';
import type { SlotStore } from './store/slot-store.js';
import type { Workspace } from './store/workspace.js';

/**
 * Lets `parts` see each value of a group once: when its first row comes, and when its last goes. One table holds the
 * values of all groups, and those of a group are linked so that a window can drop them. Links are an entry + 1, or 0.
 */
export function distinctPart(
  space: Workspace,
  groups: SlotStore,
  field: Field,
  parts: readonly Part[],
): Part {
  const table = space.table([
    { name: 'group', type: 'int', nullable: false },
    { ...field, nullable: false },
  ]);
  const name = space.bind(table);
  const entries = space.store();
  const [rows, next, previous, head] = [entries.float(), entries.int(), entries.int(), groups.int()];
  const { setup, find, insert } = keyCode(
    name,
    table.fields,
    [{ value: 'slot' }, { value: 'value' }],
    'entry',
  );
  const stored = (entry: string): string =>
    termOf(table.fields[1], (lane) => `${name}.keys[${lane}]`, entry).value;
  const drop = `${name}.remove(entry); ${entries.name}.close(entry);`;
  const enter = `
    let entry; ${setup} ${find}
    if (entry < 0) {
      ${insert}
      ${entries.name}.open(entry);
      const after = ${head.at('slot')};
      ${next.at('entry')} = after;
      if (after !== 0) ${previous.at('(after - 1)')} = entry + 1;
      ${head.at('slot')} = entry + 1;
      ${codeOf(parts, 'update')}
    }`;
  return {
    // What is taken out is the spelling that was put in: '1 month' and '30 days' are equal, but add up differently.
    update: `${enter}
      if ((${rows.at('entry')} += weight) === 0) {
        { const value = ${stored('entry')}; ${codeOf(parts, 'update')} }
        const before = ${previous.at('entry')}, after = ${next.at('entry')};
        if (before === 0) ${head.at('slot')} = after; else ${next.at('(before - 1)')} = after;
        if (after !== 0) ${previous.at('(after - 1)')} = before;
        ${drop}
      }`,
    merge: `
      for (let other = ${head.at('from')} - 1; other >= 0; other = ${next.at('other')} - 1) {
        const value = ${stored('other')}, weight = 1;
        ${enter}
        ${rows.at('entry')} += ${rows.at('other')};
      }`,
    free: `
      for (let link = ${head.at('slot')}; link !== 0; ) {
        const entry = link - 1;
        link = ${next.at('entry')};
        ${drop}
      }`,
  };
}
