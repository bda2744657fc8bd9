// Values from a test runner's sandbox, and additions to Object.prototype, change nothing.
import { runInNewContext } from 'node:vm';
import { expect, test } from 'vitest';
import { isError, optional, text } from '../../../src/base/checks.js';
import { Signature } from '../../../src/base/keywords.js';
import { BasicProperties, decodeTable, encodeTable, field } from '../../../src/codec/index.js';
import { ConnectionParameters } from '../../../src/parameters/connection-parameters.js';
import { deepCopy } from '../../../src/codec/field-value.js';
import { addressOf, recoveryOf, resolveTarget } from '../../../src/parameters/resolve.js';
import { SSLOptions } from '../../../src/parameters/ssl-options.js';
import { ScriptedPeer } from '../../support/scripted-core.js';
import { receive, send } from './wire.js';

const PROPERTIES = `({
  timestamp: new Date(5000),
  headers: { date: new Date(7000), bytes: new Uint8Array([1, 2]), list: [{ a: 1 }], CC: ['q'] },
})`;

test('properties and tables from another realm are encoded like our own', () => {
  const [foreign, own] = [runInNewContext(PROPERTIES), (0, eval)(PROPERTIES)];
  expect(send(foreign)).toEqual(send(own));
  expect(send(new BasicProperties(foreign))).toEqual(send(own));
  const copy = deepCopy(foreign.headers);
  foreign.headers.date.setTime(0);
  foreign.headers.bytes.fill(0);
  expect(encodeTable(copy)).toEqual(encodeTable(own.headers));
});

test('errors from another realm are errors, and look-alikes are not', () => {
  const errors = [runInNewContext('new RangeError()'), new DOMException('', 'AbortError')];
  expect([...errors, { message: '' }, null].map(isError)).toEqual([true, true, false, false]);
});

test('an error from another realm is named in a failure to connect', () => {
  const peer = new ScriptedPeer();
  peer.core.dropped(runInNewContext('new Error("read ECONNRESET")'));
  expect(peer.closes[0]?.message).toContain('read ECONNRESET');
});

test('keywords are unaffected by the Object.prototype of their own realm', () => {
  const signature = new Signature('call', { queue: optional(text, '') });
  const keywords = runInNewContext('Object.prototype.extend = 1; ({ queue: "q" })');
  expect(signature.bind([keywords])).toEqual({ queue: 'q' });
});

test('keywords may be inherited from an object of defaults', () => {
  const signature = new Signature('call', { queue: optional(text, '') });
  expect(signature.bind([Object.create({ queue: 'q' })])).toEqual({ queue: 'q' });
});

/** Uses every part that reads a user's or the broker's plain object. */
function exercise() {
  const headers = { should: field.long(1), a: [{ b: 2 }] };
  const hosts = [
    ...resolveTarget(['amqps://u:p@h/v?heartbeat=5&cacertfile=ca.pem', { host: 'a' }]),
    ...resolveTarget("amqp://h?ssl_options={'cafile':'a\\d'}", { recovery: {}, tcp_options: {} }),
    new ConnectionParameters({ ssl_options: new SSLOptions({ ciphers: 'c' }) }),
  ];
  return [
    new Signature('consume', { queue: optional(text, '') }).bind([{}]),
    send({ priority: 1 }),
    send(receive(send(new BasicProperties({ headers })))),
    new BasicProperties({ app_id: 'a' }),
    decodeTable(encodeTable(headers)),
    hosts.map((host) => [host.toJSON(), addressOf(host), recoveryOf(host, true)]),
  ];
}

const NAMES = `extend should consume timeout queue headers type timestamp expiration CC BCC host url
  virtual_host ssl_options websocket_path heartbeat ssl verify certfile password context ca passphrase
  server_hostname max_delay TCP_KEEPIDLE auth_mechanism d get value`.split(/\s+/);

function withAddition(name: string, descriptor: PropertyDescriptor) {
  Object.defineProperty(Object.prototype, name, { ...descriptor, configurable: true });
  try {
    return exercise();
  } finally {
    Reflect.deleteProperty(Object.prototype, name);
  }
}

test.each([true, false])('an addition to Object.prototype, enumerable: %s', (enumerable) => {
  const expected = exercise();
  for (const name of NAMES) {
    const result = withAddition(name, { value: 'added', writable: true, enumerable });
    expect(result, name).toEqual(expected);
  }
});

test('a setter on Object.prototype does not swallow a header of its name', () => {
  expect(withAddition('should', { get: () => 1, set: () => undefined })).toEqual(exercise());
});
