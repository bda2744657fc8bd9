import { gzipSync } from 'node:zlib';
import { expect, test, vi } from 'vitest';
import { DoNotRetry } from '../../src/base/exceptions.js';
import { BasicProperties } from '../../src/codec/properties.js';
import { readBody } from '../../src/service/body.js';

// The browser build makes the same replacement.
vi.mock('../../src/service/inflate.js', () => import('../../src/service/inflate.browser.js'));

test('in a browser, a compressed body is parked with that reason, and others are read', () => {
  const read = (content_encoding: string, body: Buffer) =>
    readBody(new BasicProperties({ content_encoding }), body);
  expect(() => read('gzip', gzipSync('1'))).toThrow(DoNotRetry);
  expect(() => read('gzip', gzipSync('1'))).toThrow('needs node:zlib');
  expect(read('latin1', Buffer.from('"é"', 'latin1'))).toBe('é');
});
