// When a deploy joins topics of two streams, one stream is sealed. Its keeper finishes its views, hands all its rows and
// state to the other in one `define` entry, and leaves a `moved` entry for its readers to follow. Each step may be repeated.
import type { Context } from '../context.js';
import { define, mark } from '../deploying/define.js';
import { writeBlob, type Capture } from '../format/checkpoint.js';
import { digestOf } from '../format/manifest.js';
import type { Place } from '../format/place.js';
import type { Ledger } from '../ledger.js';
import type { Tenure } from '../presence.js';

const pinOf = ({ name }: Ledger): string => `stream ${name}, which was merged into it`;

/** Keeps the stream that took this one's topics from being trimmed past them. It stays if this replica goes. */
async function keepWayOpen(
  from: Ledger,
  { stream, id }: Place,
  context: Context,
  signal: AbortSignal,
): Promise<void> {
  const { presence } = context.ledger(stream);
  presence.pin(pinOf(from), () => ({ id, ttl: context.settings.groupExpiry }));
  await presence.current(signal).finally(() => presence.leavePin(pinOf(from)));
}

export async function handOn(
  ledger: Ledger,
  capture: Capture,
  { lease, ending }: Tenure,
  context: Context,
): Promise<void> {
  const { topics, merged } = capture.manifest;
  const all = await ledger.persist((stream) => stream.values(), ending);
  const values = Object.fromEntries(Object.entries(all).filter(([name]) => name !== lease.name));
  const once = digestOf(
    ledger.name,
    Array.from(topics.values(), ({ life }) => life),
  );
  let target = context.ledger(ledger.state.sealedTo as string);
  for (;;) {
    const { head, sealedTo } = await target.current(ending);
    const attach = sealedTo === undefined ? (await writeBlob(target, capture, ending)).blob : undefined;
    if (attach) await keepWayOpen(ledger, { stream: target.name, id: head }, context, ending);
    const { manifest } = target;
    const joined = {
      topics: new Map([...manifest.topics, ...topics]),
      merged: [...manifest.merged, ...merged, ledger.name],
    };
    const result = await define(target, joined, ending, { once, attach, values });
    if ('id' in result) {
      await mark(
        ledger,
        { kind: 'moved', header: JSON.stringify({ stream: target.name, id: result.id }), lease },
        ending,
      );
      return void (await ledger.current(ending));
    }
    if (sealedTo !== undefined) target = context.ledger(sealedTo);
  }
}

/** Deletes a stream that has moved, once no group or replica is left in it. Answers whether it is gone. */
export async function clearIfLeft(ledger: Ledger, context: Context, signal: AbortSignal): Promise<boolean> {
  await ledger.current(signal);
  const { movedTo } = ledger;
  if (!movedTo) return ledger.state.sealedTo === undefined;
  const isGone = await ledger.persist((stream) => stream.clear(), signal);
  if (!isGone) await keepWayOpen(ledger, { ...movedTo, id: movedTo.id - 1 }, context, signal);
  // A stream that it was about to join may have been sealed first, and has its pin all the same.
  for (let next = ledger.state.sealedTo; isGone && next !== undefined;) {
    const { presence } = context.ledger(next);
    presence.unpin(pinOf(ledger));
    next = (await presence.current(signal)).sealedTo;
  }
  return isGone;
}
