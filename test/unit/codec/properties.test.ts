import assert from 'node:assert/strict';
import { Buffer } from 'node:buffer';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import {
  BasicProperties,
  MAX_TABLE_DEPTH,
  ShortStringTooLong,
  TypedField,
  UnsupportedAMQPFieldException,
  type FieldTable,
  type PropertiesInput,
} from '../../../src/codec/index.js';
import {
  copyProperties,
  receivedHeader,
  snapshotProperties,
} from '../../../src/codec/properties.js';
import { bytes, propertiesWith, SEEDED, table } from './arbitraries.js';
import { entry, hex, join, nestedTable, receive, send, short, sized } from './wire.js';

const withHeaders = (...entries: Buffer[]) => join(hex('2000'), sized(...entries));
const headersOf = (properties: BasicProperties) => properties.headers as FieldTable;

test('any properties survive a round trip, as an instance or a plain object', () => {
  fc.assert(
    fc.property(propertiesWith(table), (properties) => {
      const sent = send(properties);
      assert.deepEqual(receive(sent), properties);
      assert.deepEqual(send(receive(sent)), sent);
      assert.deepEqual(send(Object.fromEntries(Object.entries(properties))), sent);
    }),
    SEEDED,
  );
});

describe('the constructor', () => {
  test('takes positions, keywords or both', () => {
    const expected = new BasicProperties({ content_type: 'a/b', delivery_mode: 2 });
    expect(expected).toMatchObject({ content_type: 'a/b', delivery_mode: 2, headers: null });
    expect(new BasicProperties('a/b', null, null, 2)).toEqual(expected);
    expect(new BasicProperties('a/b', { delivery_mode: 2 })).toEqual(expected);
    expect(new BasicProperties(expected)).toEqual(expected);
  });

  test('refuses an unknown or doubled keyword', () => {
    // @ts-expect-error: not a property
    expect(() => new BasicProperties({ replyTo: 'q' })).toThrow("Did you mean 'reply_to'?");
    expect(() => new BasicProperties('a', { content_type: 'b' })).toThrow('two values');
  });
});

describe('publishing', () => {
  test('sends 0, the empty string and the empty table', () => {
    expect(send({ content_type: '', headers: {}, priority: 0 })).toEqual(
      hex('a800 00 00000000 00'),
    );
  });

  test('ignores an unknown attribute of an instance', () => {
    expect(send(Object.assign(new BasicProperties(), { durable: true }))).toEqual(hex('0000'));
  });

  test('sends a Date as whole seconds', () => {
    const timestamp = new Date(5999);
    expect(send({ timestamp })).toEqual(hex('0040 0000000000000005'));
    expect(new BasicProperties({ timestamp }).timestamp).toBe(5);
  });

  test.each<[unknown, new (...args: never[]) => Error, string]>([
    [{ expiration: 60000 }, TypeError, "'expiration' must be a string of milliseconds"],
    [{ expiration: '1.5' }, RangeError, "'expiration' must be a string of milliseconds"],
    [{ expiration: '' }, RangeError, 'expiration'],
    [{ headers: { CC: 'q' } }, TypeError, 'CC'],
    [{ headers: { BCC: null } }, TypeError, 'BCC'],
    [{ headers: new Map() }, TypeError, "'headers' must be a plain object, not Map"],
    [{ headers: { score: NaN } }, UnsupportedAMQPFieldException, "headers['score']"],
    [{ contentType: 'a/b' }, TypeError, "Did you mean 'content_type'?"],
    [{ correlation_id: 7 }, TypeError, 'correlation_id'],
    [{ message_id: 'é'.repeat(128) }, ShortStringTooLong, 'message_id'],
    [{ type: '\ud83d' }, UnsupportedAMQPFieldException, 'type'],
    [{ priority: 256 }, RangeError, 'priority'],
    [{ delivery_mode: true }, TypeError, 'delivery_mode'],
    [{ timestamp: 1.5 }, RangeError, 'timestamp'],
    [{ timestamp: -1 }, RangeError, 'timestamp'],
    [{ timestamp: new Date(NaN) }, RangeError, 'timestamp'],
    [{ timestamp: '1' }, TypeError, 'timestamp'],
    ['text/plain', TypeError, 'properties'],
  ])('refuses %j', (properties, type, message) => {
    expect(() => send(properties as PropertiesInput)).toThrow(type);
    expect(() => send(properties as PropertiesInput)).toThrow(message);
  });
});

describe('received properties', () => {
  const count = (n: number) => entry('count', 'l', hex(`000000000000000${n}`));
  const death = (n: number) => entry('x-death', 'A', sized('F', sized(count(n))));
  const first = entry('twice', 'I', hex('00000001'));
  const second = entry('twice', 'b', hex('02'));
  const others = [
    entry('9', 'L', hex('0000000000000009')),
    entry('1', 'f', hex('3f000000')),
    entry(hex('ff'), 'S', sized(hex('fffe00'))),
    entry('yes', 't', hex('07')),
    entry('whole', 'd', hex('3ff0000000000000')),
  ];
  const odd = withHeaders(first, ...others, death(1), second);

  test('go out byte for byte, also as a spread or with only their headers', () => {
    const properties = receive(odd);
    expect(headersOf(properties)).toMatchObject({ twice: 2, 9: 9, 'x-death': [{ count: 1 }] });
    expect(send(properties)).toEqual(odd);
    expect(send(Object.fromEntries(Object.entries(properties)))).toEqual(odd);
    expect(send(new BasicProperties({ headers: properties.headers }))).toEqual(odd);
  });

  test('keep the wire types of untouched headers when others are added', () => {
    const properties = receive(odd);
    properties.headers = { ...properties.headers, retry: null };
    expect(send(properties)).toEqual(
      withHeaders(first, ...others, death(1), second, entry('retry', 'V')),
    );
  });

  test('keep nested wire types in a copy of the headers', () => {
    const { headers } = receive(withHeaders(death(1)));
    expect(send({ headers: { ...headers } })).toEqual(withHeaders(death(1)));
  });

  test('send a changed header once, even if its key was repeated', () => {
    const properties = receive(odd);
    headersOf(properties)['twice'] = null;
    delete headersOf(properties)['x-death'];
    expect(send(properties)).toEqual(withHeaders(...others, entry('twice', 'V')));
  });

  test('send changes made deep inside a value', () => {
    const properties = receive(odd);
    const headers = properties.headers as { 'x-death': [{ count: number }]; '\udcff': Buffer };
    headers['x-death'][0].count = 2;
    headers['\udcff'].fill(0x80);
    properties.priority = 4;
    expect(receive(send(properties))).toMatchObject({
      priority: 4,
      headers: { 'x-death': [{ count: 2 }], '\udcff': hex('808080') },
    });
  });

  test('may hold what a publish would otherwise refuse', () => {
    const sent = join(hex('2103'), sized(entry('CC', 'x', sized('q'))), short('+5'));
    expect(send(receive(sent))).toEqual(sent);
  });

  test('give a correlation id of any bytes as a string that encodes to those bytes', () => {
    const telling = fc.constantFrom(...hex('41 80 8f 90 9f a0 bf c0 c2 e0 ed ef f0 f4 f5 ff'));
    const ids = fc.oneof(
      bytes,
      fc.array(telling).map((list) => Buffer.from(list)),
    );
    fc.assert(
      fc.property(ids, (id) => {
        const sent = join(hex('0400'), short(id));
        assert.deepEqual(send({ correlation_id: receive(sent).correlation_id }), sent);
      }),
      { ...SEEDED, numRuns: 3000 },
    );
    expect(receive(hex('0400 05 fffe00c3a9')).correlation_id).toBe('\udcff\udcfe\0é');
  });

  test('keep a header that is nested too deeply as an opaque value', () => {
    const sent = join(hex('2000'), nestedTable(15_000));
    const properties = receive(sent);
    let value: unknown = properties.headers;
    for (let level = 0; level < MAX_TABLE_DEPTH; level++) value = (value as FieldTable)['k'];
    expect(value).toBeInstanceOf(TypedField);
    expect(send(properties).equals(sent)).toBe(true);
  });

  test('still tell what a header was after the user has changed it', () => {
    const properties = receive(hex('e000'), short('a/b'), short('gzip'), odd.subarray(2));
    properties.headers = null;
    expect(receivedHeader(properties, 'twice')).toBe(2);
    expect(receivedHeader(properties, 'x-death')).toEqual([{ count: 1 }]);
    expect(receivedHeader(properties, 'toString')).toBeUndefined();
    expect(receivedHeader(receive(hex('1000 02')), 'twice')).toBeUndefined();
    expect(receivedHeader(new BasicProperties({ headers: { a: 1 } }), 'a')).toBeUndefined();
  });

  test('have a snapshot that later changes do not reach', () => {
    const original = receive(odd);
    const { properties, size } = snapshotProperties(original);
    (headersOf(original)['x-death'] as unknown[]).length = 0;
    expect(send(properties)).toEqual(odd);
    expect(size).toBe(odd.length);
  });

  const flat = withHeaders(entry('b', hex('62 03')), entry('1', hex('6c 0000000000000001')));

  test.for([
    ['flat', flat],
    ['nested', odd],
  ] as const)(
    'with %s headers have a copy that keeps their bytes, and shares nothing',
    ([, sent]) => {
      const original = receive(sent);
      const copy = copyProperties(original);
      expect(send(copy)).toEqual(sent);
      (headersOf(copy)['x-death'] as unknown[] | undefined)?.pop();
      headersOf(copy)['b'] = 'changed';
      copy.type = 'changed';
      expect(send(original)).toEqual(sent);
    },
  );
});
