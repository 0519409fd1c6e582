import type { Received } from './link.js';
import { SERVER_EVENT } from './protocol.js';

const LINE_FEED = 0x0a;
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

/** `undefined` for what is not ours: the app's own messages share the socket. */
export function readFrame(frame: unknown, enveloped: boolean): Received | undefined {
  try {
    const [json, arrow] = split(frame);
    const parsed = JSON.parse(json) as Received & { event?: unknown; data: Received };
    if (enveloped && parsed.event !== SERVER_EVENT) return undefined;
    const message = enveloped ? parsed.data : parsed;
    message.arrow = arrow;
    return message;
  } catch {
    return undefined;
  }
}
