import { INSTRUMENTS, type Instrument, type Point } from './instruments.js';
import type { Sample } from './sample.js';

export const PROMETHEUS_TYPE = 'text/plain; version=0.0.4; charset=utf-8';

const SUFFIXES = { By: '_bytes', s: '_seconds' };

function nameOf({ name, kind, unit }: Instrument): string {
  return `${name.replaceAll('.', '_')}${unit ? SUFFIXES[unit] : ''}${kind === 'counter' ? '_total' : ''}`;
}

function lineOf(name: string, [value, labels]: Point): string {
  const pairs = Object.entries(labels).map(
    ([label, text]) => `${label}="${text.replace(/["\\]/g, '\\$&').replaceAll('\n', '\\n')}"`,
  );
  return `${name}${pairs.length > 0 ? `{${pairs.join()}}` : ''} ${value}\n`;
}

export function prometheusText(sample: Sample): string {
  return INSTRUMENTS.map((instrument) => {
    const name = nameOf(instrument);
    const lines = instrument.read(sample).map((point) => lineOf(name, point));
    return `# HELP ${name} ${instrument.description}\n# TYPE ${name} ${instrument.kind}\n${lines.join('')}`;
  }).join('');
}
