// Someone on call searches docs/troubleshooting.md for the name that a log shows.
import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import * as exceptions from '../../src/base/exceptions.js';

const SOURCE = new URL('../../src/', import.meta.url);
const page = readFileSync(new URL('../docs/troubleshooting.md', SOURCE), 'utf8');
const unlisted = (names: string[]) => names.filter((name) => !page.includes(`\`${name}\``));

test('the page lists each error, except the bases that are never thrown as themselves', () => {
  expect(unlisted(Object.keys(exceptions)).sort()).toEqual(['ChannelClosed', 'ConnectionClosed']);
});

test('the page lists each warning', () => {
  const codes = readdirSync(SOURCE, { recursive: true, encoding: 'utf8' })
    .filter((file) => file.endsWith('.ts'))
    .flatMap((file) => readFileSync(new URL(file, SOURCE), 'utf8').match(/\bPIKA_\w+/g) ?? []);
  expect(codes).toContain('PIKA_PREFETCH_FULL');
  expect(unlisted(codes)).toEqual([]);
});
