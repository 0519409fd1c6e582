interface Subscribable {
  subscribe(listener: () => void): unknown;
}

/** Draws now, and after a change or a resize, at most once a frame. A hidden tab draws nothing. */
export function redrawOn(inputs: readonly Subscribable[], draw: () => void): void {
  let frame = 0;
  const schedule = (): void => {
    frame ||= requestAnimationFrame(() => {
      frame = 0;
      draw();
    });
  };
  for (const input of inputs) input.subscribe(schedule);
  addEventListener('resize', schedule);
  schedule();
}
