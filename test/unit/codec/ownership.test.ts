// What is decoded shares no memory with the bytes that it was decoded from.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { expect, test } from 'vitest';
import { BasicProperties, field, frame, FrameDecoder, spec } from '../../../src/codec/index.js';
import { send } from './wire.js';

setFlagsFromString('--expose-gc');
const collectGarbage = runInNewContext('gc') as () => void;

const sent = new BasicProperties({
  expiration: '1000',
  headers: {
    bytes: Buffer.from('abc'),
    notText: field.string(Buffer.alloc(100, 0xff)),
    nested: { list: [field.long(1)], short: field.short(2) },
  },
});

/** Decodes a method and properties from one chunk, and then overwrites the chunk. */
function decode() {
  const frames = [
    new frame.Method(1, new spec.Connection.Secure(Buffer.of(0xff))),
    new frame.Header(1, 0, sent),
  ];
  const chunk = Buffer.from(new Uint8Array(Buffer.concat(frames.map((f) => f.marshal()))).buffer);
  const decoded = {} as { method: any; properties: BasicProperties };
  new FrameDecoder({
    method: (_, method) => (decoded.method = method),
    header: (_, _size, properties) => (decoded.properties = properties),
    body: () => undefined,
    heartbeat: () => undefined,
  }).push(chunk);
  chunk.fill(0);
  return { ...decoded, memory: new WeakRef(chunk.buffer) };
}

test('bytes in headers and methods are the whole of their ArrayBuffer', () => {
  const { method, properties } = decode();
  const values = [method.challenge, properties.headers!['bytes'], properties.headers!['notText']];
  expect(values.map((bytes) => bytes.buffer.byteLength)).toEqual([1, 3, 100]);
});

test('kept properties let the chunk be collected, and are still forwarded byte for byte', async () => {
  const { properties, memory } = decode();
  await nextTurn();
  collectGarbage();
  expect(memory.deref()).toBeUndefined();
  expect(send(properties)).toEqual(send(sent));
  expect(send({ headers: { moved: properties.headers!['nested'] } })).toEqual(
    send({ headers: { moved: sent.headers!['nested'] } }),
  );
});
