// The manual's link check, on pages that are known to be broken.
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { runFile } from '../support/child.js';

test('it names each link to a missing file or heading, and no other', async () => {
  const folder = mkdtempSync(join(tmpdir(), 'pika-links-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  mkdirSync(join(folder, 'docs'));
  writeFileSync(
    join(folder, 'README.md'),
    '[a](docs/guide.md#ctrlc-and-close) [b](docs) [c](https://example.com/#x) `[d](code.md)` [e](gone.md)',
  );
  writeFileSync(
    join(folder, 'docs/guide.md'),
    '# Ctrl+C and `close()`\n\n```sh\n# comment\n```\n\n| [f](#comment) |\n| --- |\n| [g](../README.md) ![h](chart.svg) |',
  );

  const exit = await runFile('scripts/docs/check-links.mjs', { args: [folder] }).exited;
  expect(exit.stderr.trim().split('\n').sort()).toEqual([
    'README.md: gone.md: no such file',
    'docs/guide.md: #comment: no such heading',
    'docs/guide.md: chart.svg: no such file',
  ]);
  expect(exit).toMatchObject({ code: 1, stdout: 'Links: 6, broken: 3\n' });
});
