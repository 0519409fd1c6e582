import { formatFigure, type Results, type Verdict } from './results.js';

const WIDTH = 920;
const ROW = 17;
const TOP = 66;
/** Where the bars may lie. */
const LEFT = 400;
const RIGHT = 780;
/** The scale runs from a hundredth of the target to a hundred times it. */
const DECADES = 2;
const STYLE = `text { font: 12px system-ui, sans-serif; fill: #1f2328 } .strong { font-weight: 600 } .faint { fill: #59636e }
  .met { fill: #0969da } .missed { fill: #bc4c00 } line { stroke: #d1d9e0 } .target { stroke: #1f2328 }`;

/** How many times better than its target it is. Below 1 it is missed. */
function margin({ measured, atLeast, atMost = 0 }: Verdict): number {
  if (atLeast !== undefined) return measured / atLeast;
  return measured === atMost ? 1 : atMost / Math.max(0, measured);
}

function xOf(times: number): number {
  const decades = Math.max(-DECADES, Math.min(DECADES, Math.log10(times)));
  return Math.round(LEFT + ((decades + DECADES) / (2 * DECADES)) * (RIGHT - LEFT));
}

function text(x: number, y: number, content: string, attributes = ''): string {
  const escaped = content.replaceAll('&', '&amp;').replaceAll('<', '&lt;');
  return `<text x="${x}" y="${y}"${attributes && ` ${attributes}`}>${escaped}</text>`;
}

function rowOf(suite: string, verdict: Verdict, y: number): string[] {
  const { label, measured, atLeast, atMost, met } = verdict;
  const [from, to] = [xOf(1), xOf(margin(verdict))].sort((a, b) => a - b);
  const kind = met ? 'met' : 'missed';
  const target = atLeast === undefined ? `≤ ${atMost}` : `≥ ${atLeast}`;
  return [
    ...(suite ? [text(12, y + 12, suite, 'class="strong"')] : []),
    text(84, y + 12, label),
    `<rect class="${kind}" x="${from}" y="${y + 3}" width="${Math.max(2, to - from)}" height="${ROW - 6}"/>`,
    text(RIGHT + 64, y + 12, formatFigure(measured), `class="strong ${kind}" text-anchor="end"`),
    text(RIGHT + 74, y + 12, target, 'class="faint"'),
  ];
}

/** An SVG with a bar for each target, which shows by what factor it is met or missed. */
export function drawChart({ node, cpu, cores, suites }: Results): string {
  const rows = suites.flatMap(({ name, targets }) =>
    targets.map((verdict, n) => ({ suite: n === 0 ? name : '', verdict })),
  );
  const bottom = TOP + rows.length * ROW;
  const met = rows.filter(({ verdict }) => verdict.met).length;
  const scale = [0.01, 0.1, 1, 10, 100].flatMap((times) => [
    `<line${times === 1 ? ' class="target"' : ''} x1="${xOf(times)}" x2="${xOf(times)}" y1="${TOP - 4}" y2="${bottom}"/>`,
    text(xOf(times), TOP - 10, times === 1 ? 'target' : `${times}×`, 'class="faint" text-anchor="middle"'),
  ]);
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${bottom + 12}" viewBox="0 0 ${WIDTH} ${bottom + 12}">`,
    `<style>${STYLE}</style>`,
    '<rect width="100%" height="100%" fill="#fff"/>',
    text(12, 20, `${met} of ${rows.length} targets are met: bars to the right of the line`, 'class="strong"'),
    text(12, 37, `Node ${node}, ${cores} × ${cpu}`, 'class="faint"'),
    text(RIGHT + 64, TOP - 10, 'result', 'class="faint" text-anchor="end"'),
    text(RIGHT + 74, TOP - 10, 'target', 'class="faint"'),
    ...scale,
    ...rows.flatMap(({ suite, verdict }, n) => rowOf(suite, verdict, TOP + n * ROW)),
    '</svg>\n',
  ].join('\n');
}
