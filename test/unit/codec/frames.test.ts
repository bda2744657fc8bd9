import assert from 'node:assert/strict';
import { Buffer } from 'node:buffer';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import * as encode from '../../../src/codec/encode.js';
import { METHOD_LAYOUTS } from '../../../src/codec/generated/layouts.js';
import {
  BasicProperties,
  BodyTooLongError,
  frame,
  FrameDecoder,
  FrameReader,
  InvalidFrameError,
  ShortStringTooLong,
  spec,
  UnsupportedAMQPFieldException,
  type FrameHandler,
} from '../../../src/codec/index.js';
import { collect, Writer } from '../../../src/codec/writer.js';
import { chunked, seededRng } from '../../support/fuzz/index.js';
import { bytes, methodOf, propertiesWith, SEEDED, shortText, table } from './arbitraries.js';
import { decodeAll, hex, join, rawFrame, short, sized } from './wire.js';

const { Basic, Connection, Queue } = spec;
const channels = fc.nat(0xffff);
const marshal = (method: frame.Method['method']) => new frame.Method(1, method).marshal();

test.each(METHOD_LAYOUTS.map((layout) => [layout.type.NAME, layout] as const))(
  '%s survives a round trip',
  (_name, layout) => {
    fc.assert(
      fc.property(channels, methodOf(layout, table), (channel, method) => {
        const sent = new frame.Method(channel, method);
        assert.deepEqual(decodeAll(sent.marshal()), [sent]);
      }),
      { ...SEEDED, numRuns: 20 },
    );
  },
);

test('update-secret has the layout that RabbitMQ expects', () => {
  expect(marshal(new Connection.UpdateSecret('token', 'why'))).toEqual(
    rawFrame(1, 1, hex('000a 0046'), sized('token'), short('why')),
  );
});

test('a long string that is not UTF-8 is decoded as bytes', () => {
  const sent = new frame.Method(0, new Connection.Secure(hex('fffe00')));
  expect(decodeAll(sent.marshal())).toEqual([sent]);
});

describe('writing', () => {
  test('the fast paths write what the general one does, from any size of buffer', () => {
    const publish = fc.tuple(shortText, shortText, fc.boolean(), propertiesWith(table));
    const text = fc.oneof(shortText, fc.constant('lone \ud800'));
    fc.assert(
      fc.property(publish, text, fc.maxSafeNat(), fc.nat(64), (fields, body, tag, room) => {
        const [exchange, key, flag, properties] = fields;
        const size = Buffer.byteLength(body);
        const w = new Writer(Buffer.alloc(room + 3, 0xaa).subarray(3));
        encode.writePublishFrames(w, 1, exchange, key, flag, properties, size, 0);
        encode.writeTextBodyFrame(w, 1, body, size);
        encode.writeAckFrame(w, 1, tag, flag);
        assert.deepEqual(
          w.buffer.subarray(0, w.offset),
          join(
            marshal(new Basic.Publish(0, exchange, key, flag)),
            new frame.Header(1, size, properties).marshal(),
            rawFrame(3, 1, body),
            marshal(new Basic.Ack(tag, flag)),
          ),
        );
      }),
      SEEDED,
    );
  });

  test('a body is taken from its own range of a larger buffer', () => {
    const body = Uint8Array.from({ length: 300 }, (_, i) => i).subarray(7, 207);
    for (const [start, end] of [
      [0, 200],
      [5, 9],
      [5, 150],
    ] as const) {
      const written = collect((w) => {
        encode.writeBodyFrame(w, 1, body, start, end);
      });
      expect(written).toEqual(rawFrame(3, 1, body.subarray(start, end)));
    }
  });

  test('a header frame may be exactly frame_max, and no more', () => {
    const w = new Writer();
    const write = (length: number) => {
      encode.writeHeaderFrame(w, 1, 0, { headers: { k: 'x'.repeat(length) } }, 1024);
    };
    write(991);
    expect(w.offset).toBe(1024);
    expect(() => {
      write(992);
    }).toThrow(/1025 bytes, but frame_max is 1024/);
  });

  const large = { k: 'x'.repeat(10_836) };
  const method = (m: frame.Method['method']) => (w: Writer) => {
    encode.writeMethodFrame(w, 1, m, 4096);
  };
  const publish =
    (key: string, properties: object | null, size = 0) =>
    (w: Writer) => {
      encode.writePublishFrames(w, 1, '', key, false, properties, size, 4096);
    };

  test.each<[string, (w: Writer) => void, new (...args: never[]) => Error]>([
    ['routing_key', publish('k'.repeat(256), null), ShortStringTooLong],
    ['frame_max', publish('k', { headers: large }), InvalidFrameError],
    ['priority', publish('k', { priority: -1 }), RangeError],
    ['limit', publish('k', null, 2 ** 29 + 1), BodyTooLongError],
    ['Queue.Bind', method(new Queue.Bind(0, 'q', 'e', '', false, large)), InvalidFrameError],
    ['exchange', method(new Queue.Bind()), TypeError],
    ['prefetch_count', method(new Basic.Qos(0, 65536)), RangeError],
    ['requeue', method(new Basic.Recover('no' as never)), TypeError],
    ['not UTF-8', method(new Queue.Purge(0, '\udcff')), UnsupportedAMQPFieldException],
  ])('a refusal that mentions %s leaves the writer as it was', (mention, write, type) => {
    const w = new Writer();
    encode.writeAckFrame(w, 1, 1, false);
    const attempt = () => {
      write(w);
    };
    expect(attempt).toThrow(type);
    expect(attempt).toThrow(mention);
    expect(w.buffer.subarray(0, w.offset)).toEqual(marshal(new Basic.Ack(1)));
  });

  test('a publish may have a routing key that is not UTF-8', () => {
    expect(collect(publish('\udcff', null)).subarray(13, 16)).toEqual(hex('00 01 ff'));
  });
});

describe('reading', () => {
  function decoderWith(handler: Partial<FrameHandler>, splitsBodies = false) {
    const ignore = () => undefined;
    const rest = { method: ignore, header: ignore, body: ignore, heartbeat: ignore };
    return new FrameDecoder({ ...rest, ...handler }, splitsBodies);
  }

  test('the frames are the same for any chunking', () => {
    const anyMethod = fc.oneof(...METHOD_LAYOUTS.map((layout) => methodOf(layout, table)));
    const anyFrame = fc.oneof(
      anyMethod.map((method) => new frame.Method(258, method)),
      propertiesWith(table).map((properties) => new frame.Header(2, 5, properties)),
      bytes.map((fragment) => new frame.Body(3, fragment)),
      fc.constant(new frame.Heartbeat()),
    );
    fc.assert(
      fc.property(fc.boolean(), fc.array(anyFrame), fc.nat(), (opening, rest, seed) => {
        const frames = opening ? [new frame.ProtocolHeader(), ...rest] : rest;
        const stream = join(...frames.map((each) => each.marshal()));
        assert.deepEqual(decodeAll(hex(''), ...chunked(stream, seededRng(seed))), frames);
      }),
      { ...SEEDED, numRuns: 150 },
    );
  });

  test('a split body frame is handed over whole, and its chunks may be reused meanwhile', () => {
    const stream = rawFrame(3, 1, 'abcdef');
    const bodies: string[] = [];
    const decoder = decoderWith({
      body: (_, chunk, start, end) => bodies.push(chunk.toString('latin1', start, end)),
    });
    for (const chunk of [stream.subarray(0, 9), stream.subarray(9, 13)]) {
      decoder.push(chunk);
      chunk.fill(0);
    }
    expect(bodies).toEqual([]);
    decoder.push(stream.subarray(13));
    expect(bodies).toEqual(['abcdef']);
  });

  test('bodies that are split into parts add up to the same bytes, for any chunking', () => {
    fc.assert(
      fc.property(fc.array(bytes), fc.nat(), (bodies, seed) => {
        const received = bodies.map(() => hex(''));
        const body: FrameHandler['body'] = (channel, chunk, start, end) => {
          received[channel] = join(received[channel]!, chunk.subarray(start, end));
        };
        const decoder = decoderWith({ body }, true);
        const stream = join(...bodies.map((each, index) => rawFrame(3, index, each)));
        for (const chunk of chunked(stream, seededRng(seed))) decoder.push(chunk);
        assert.deepEqual(
          received,
          bodies.map((each) => Buffer.from(each)),
        );
      }),
      SEEDED,
    );
  });

  test('the last part of a body is held back from a frame that ends badly', () => {
    let received = '';
    const body: FrameHandler['body'] = (_, chunk, start, end) => {
      received += chunk.toString('latin1', start, end);
    };
    const decoder = decoderWith({ body }, true);
    decoder.push(rawFrame(3, 1, 'abcdef').subarray(0, -1));
    expect(() => decoder.push(hex('00'))).toThrow(InvalidFrameError);
    expect(received).toBe('abcde');
  });

  test('a header frame far above any frame_max is read from small chunks', () => {
    const sent = new frame.Header(1, 0, new BasicProperties({ headers: { k: 'x'.repeat(1e6) } }));
    const stream = sent.marshal();
    const received: unknown[] = [];
    const decoder = decoderWith({ header: (_, _size, properties) => received.push(properties) });
    for (let at = 0; at < stream.length; at += 16) decoder.push(stream.subarray(at, at + 16));
    expect(received).toEqual([sent.properties]);
  });

  test('a handler can stop the decoder, also in a frame that spans chunks', () => {
    let calls = 0;
    const decoder = decoderWith({
      body: () => {
        calls++;
        decoder.stop();
      },
    });
    const stream = join(rawFrame(3, 1, 'abcdef'), rawFrame(3, 1, 'g'), 'not a frame');
    decoder.push(stream.subarray(0, 9));
    decoder.push(stream.subarray(9));
    decoder.push(stream);
    expect(calls).toBe(1);
  });

  test('a chunk that a handler pushes comes after the current one', () => {
    const seen: number[] = [];
    const decoder = decoderWith({
      body: (channel) => {
        if (channel === 1) decoder.push(rawFrame(3, 3, 'c'));
        seen.push(channel);
      },
    });
    decoder.push(join(rawFrame(3, 1, 'a'), rawFrame(3, 2, 'b')));
    expect(seen).toEqual([1, 2, 3]);
  });

  test.each([
    ['unknown type', hex('09 0000 00000010'), InvalidFrameError],
    ['over the limit', hex('03 0001 ffffffff'), InvalidFrameError],
    ['ends with 0', hex('08 0000 00000000 00'), InvalidFrameError],
    ['on channel 1', rawFrame(8, 1), InvalidFrameError],
    ['no method 99', rawFrame(1, 1, hex('003c 0063')), InvalidFrameError],
    ['needs 8 bytes', rawFrame(1, 1, hex('003c 0050 00')), InvalidFrameError],
    ['stray bytes', rawFrame(1, 1, hex('003c 000b 00')), InvalidFrameError],
    ['delivery tag', rawFrame(1, 1, hex('003c 0050 0020000000000000 00')), InvalidFrameError],
    ['class 50', rawFrame(2, 1, hex('0032 0000 0000000000000000 0000')), InvalidFrameError],
    ['536870913 bytes', rawFrame(2, 1, hex('003c 0000 0000000020000001 0000')), BodyTooLongError],
    ['over the limit', rawFrame(2, 1, hex('003c 0000 ffffffffffffffff 0000')), BodyTooLongError],
  ])('a malformed frame is refused at once: %s', (mention, stream, type) => {
    expect(() => decodeAll(stream)).toThrow(type);
    expect(() => decodeAll(stream)).toThrow(mention);
  });

  test('a FrameReader gives the frames before a fault, and then keeps failing', () => {
    const reader = new FrameReader();
    const frames: unknown[] = [];
    expect(() => {
      for (const each of reader.push(join(encode.HEARTBEAT_FRAME, 'HTTP/1.1'))) frames.push(each);
    }).toThrow(InvalidFrameError);
    expect(frames).toEqual([new frame.Heartbeat()]);
    expect(() => [...reader.push(encode.HEARTBEAT_FRAME)]).toThrow(InvalidFrameError);
  });
});
