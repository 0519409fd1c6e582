import type { Link, LinkEvents, Received } from './link.js';
import { SERVER_EVENT } from './protocol.js';

const LINE_FEED = 0x0a;
const ENVELOPE = `{"event":"${SERVER_EVENT}",`;
const NUMBERED: readonly unknown[] = ['subscribed', 'reset', 'changes', 'ready', 'order', 'lagged'];
const decoder = new TextDecoder();

function split(frame: unknown): [json: string, arrow?: Uint8Array] {
  if (typeof frame === 'string') return [frame];
  const bytes = ArrayBuffer.isView(frame)
    ? new Uint8Array(frame.buffer, frame.byteOffset, frame.byteLength)
    : new Uint8Array(frame as ArrayBuffer);
  const end = bytes.indexOf(LINE_FEED);
  // The copy starts its own buffer, so Arrow's columns are aligned.
  return end < 0 ? [decoder.decode(bytes)] : [decoder.decode(bytes.subarray(0, end)), bytes.slice(end + 1)];
}

/** `undefined` for what is not ours: the app's own messages share the socket. It throws for one of ours that is damaged. */
export function readFrame(frame: unknown, enveloped: boolean): Received | undefined {
  let isOurs = !enveloped;
  try {
    const [json, arrow] = split(frame);
    isOurs ||= json.startsWith(ENVELOPE);
    const parsed = JSON.parse(json) as Received & { event?: unknown; data: Received };
    if (enveloped && parsed.event !== SERVER_EVENT) return undefined;
    const message = enveloped ? parsed.data : parsed;
    message.arrow = arrow;
    const hasId = typeof (message as { id?: unknown }).id === 'number';
    if (hasId || !NUMBERED.includes(message.type)) return message;
  } catch {
    if (!isOurs) return undefined;
  }
  throw new Error('The server sent a damaged message');
}

/** A damaged frame may have held the changes of any subscription, so all must resume from before it. */
export function takeFrame(frame: unknown, enveloped: boolean, link: Link, events: LinkEvents): void {
  let message: Received | undefined;
  try {
    message = readFrame(frame, enveloped);
  } catch (error) {
    link.hangUp(`${(error as Error).message}.`);
  }
  if (message) events.received(message);
}
