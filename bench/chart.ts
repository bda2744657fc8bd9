// Draws CPU a message as an SVG: one panel for each kind of work, each on its own scale from zero.
import type { Comparison } from './results.js';
import { digits } from './tables.js';

const PANEL_WIDTH = 440;
const PANEL_HEIGHT = 122;
const LABEL_WIDTH = 165;
const LONGEST_BAR = 205;
const TOP = 46;

function panel({ scenario, ours, peers }: Comparison, index: number) {
  const all = [ours!, ...peers];
  const scale = LONGEST_BAR / Math.max(...all.map(({ cpu }) => cpu.median));
  const bars = all.map(({ label, cpu }, row) => {
    const [y, width] = [26 + row * 21, Math.round(cpu.median * scale)];
    return (
      `<text x="${LABEL_WIDTH - 8}" y="${y + 12}" text-anchor="end">${label}</text>` +
      `<rect x="${LABEL_WIDTH}" y="${y}" width="${width}" height="16" fill="${row === 0 ? '#d9570f' : '#98a2ad'}"/>` +
      `<text x="${LABEL_WIDTH + width + 6}" y="${y + 12}">${digits(cpu.median)}</text>`
    );
  });
  const [x, y] = [16 + (index % 2) * PANEL_WIDTH, TOP + Math.floor(index / 2) * PANEL_HEIGHT];
  return `<g transform="translate(${x} ${y})"><text y="14" font-weight="bold">${scenario.title}</text>${bars.join('')}</g>`;
}

export function drawChart(comparisons: Comparison[]) {
  const [width, height] = [
    2 * PANEL_WIDTH + 16,
    TOP + Math.ceil(comparisons.length / 2) * PANEL_HEIGHT,
  ];
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}" font-family="sans-serif" font-size="12" fill="#1f2328">`,
    '<rect width="100%" height="100%" fill="#fff"/>',
    '<text x="16" y="26" font-size="16" font-weight="bold">Client CPU a message, in microseconds (shorter is better)</text>',
    ...comparisons.map(panel),
    '</svg>\n',
  ].join('\n');
}
