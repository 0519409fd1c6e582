import { find, html } from './dom.js';

// Blue against orange, and lighter as the delay grows within each, so no step rests on telling red from green.
const STEPS = [
  { below: 0, label: 'Early', colour: '#3868b8' },
  { below: 15, label: '0–15', colour: '#74a9e0' },
  { below: 30, label: '15–30', colour: '#e0722f' },
  { below: 60, label: '30–60', colour: '#fbb43f' },
  { below: Infinity, label: '60+', colour: '#fff4b8' },
];

export function colourOf(minutes: number): string {
  return (STEPS.find(({ below }) => minutes < below) ?? STEPS[0]).colour;
}

export function swatch(colour: string): HTMLElement {
  const element = html('span', 'swatch');
  element.style.background = colour;
  return element;
}

export function drawLegend(): void {
  find('#legend').replaceChildren(...STEPS.map(({ label, colour }) => html('li', '', swatch(colour), label)));
}
