import { expect, it } from '@jest/globals';
import fc from 'fast-check';
import {
  allocateNotificationRing,
  COUNTER_ORIGIN,
  extraBytes,
  extraRows,
  Notification,
  NotificationReader,
  NotificationWriter,
  Ref,
  Slot,
} from './index.js';

function ring(capacity, origin?) {
  const buffer = allocateNotificationRing(capacity, origin);
  const slot = new Slot(Slot.allocate(1), 0);
  return { writer: new NotificationWriter(buffer), reader: new NotificationReader(buffer), slot };
}

it('keeps order and uses up no sequence when full, across laps and both wraps of its counters', () => {
  const origins = fc.constantFrom(2 ** 31 - 8, -8, 0);
  const steps = fc.array(fc.integer({ min: -5, max: 9 }), { minLength: 20, maxLength: 200 });
  fc.assert(
    fc.property(fc.constantFrom(1, 2, 4, 32), origins, steps, (capacity, origin, script) => {
      const { writer, reader, slot } = ring(capacity, origin);
      const notification = new Notification();
      let [pushed, popped] = [0, 0];
      for (const step of script) {
        for (let n = 0; n < step; n++) {
          notification.rows = pushed;
          const fits = pushed - popped < capacity;
          expect(writer.push(slot, notification)).toBe(fits);
          if (fits) pushed++;
        }
        expect(reader.waiting()).toBe(pushed - popped);
        const count = Math.min(Math.max(0, -step), pushed - popped);
        for (let n = 0; n < count; n++, popped++) {
          expect(reader.words[reader.ref(n) + Ref.Rows]).toBe(popped);
          expect(reader.words[reader.ref(n) + Ref.Sequence]).toBe((COUNTER_ORIGIN + popped + 1) | 0);
        }
        reader.advance(count);
      }
    }),
    { seed: 1 },
  );
});

it('lets a writer add to the newest ref only until the reader has taken it', () => {
  const { writer, reader, slot } = ring(4);
  writer.push(slot, Object.assign(new Notification(), { open: true }));
  expect([writer.extend(slot, 30), writer.extend(slot, 12)]).toEqual([true, true]);
  expect(writer.extend(new Slot(Slot.allocate(1), 0), 1)).toBe(false);
  const extra = reader.takeExtra(reader.ref(0), true);
  expect([extraRows(extra), extraBytes(extra)]).toEqual([2, 42]);
  expect(writer.extend(slot, 1)).toBe(false);
});

it('refuses to park while a ref is waiting', () => {
  const { writer, reader, slot } = ring(4);
  writer.push(slot, new Notification());
  expect(reader.park(() => undefined)).toBe(false);
});

it('counts credit across the wrap', () => {
  const buffer = Slot.allocate(1);
  const [writer, reader] = [new Slot(buffer, 0), new Slot(buffer, 0)];
  for (let lap = 0; lap < 20; lap++) {
    expect(writer.hasCredit()).toBe(false);
    reader.grant(2 ** 29, 2 ** 29);
    writer.count(2 ** 29 - 1, 2 ** 29 - 1);
    expect(writer.hasCredit()).toBe(true);
    writer.count(1, 1);
    reader.count(2 ** 29, 2 ** 29);
  }
});
