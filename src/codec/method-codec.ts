/** Reads and writes the payload of a method frame, by the generated layouts. */
import { flag, integer, wrongType } from '../base/checks.js';
import { InvalidFrameError, UnsupportedAMQPFieldException } from '../base/exceptions.js';
import { ownCopy } from './bytes.js';
import { isBytes } from './field-value.js';
import { METHOD_LAYOUTS } from './generated/layouts.js';
import { Basic } from './generated/methods.js';
import { put64 } from './integers.js';
import type { AMQPMethod, MethodFieldType } from './method.js';
import type { Reader } from './reader.js';
import { LONE_SURROGATE_REASON, tryLongString, writeShortString } from './strings.js';
import { readTable } from './table-decoder.js';
import { writeTable } from './table-encoder.js';
import { hasLoneSurrogate, strictText } from './utf8.js';
import { writeOctet, type Writer } from './writer.js';

type WholeByteType = Exclude<MethodFieldType, 'bit'>;

const LAYOUTS = new Map(METHOD_LAYOUTS.map((layout) => [layout.type.INDEX, layout]));
const { Ack, Deliver } = Basic;

const checkOctet = integer(0, 0xff);
export const checkShort = integer(0, 0xffff);
const checkLong = integer(0, 0xffff_ffff);
export const checkLongLong = integer(0, Number.MAX_SAFE_INTEGER);

export function readMethod(r: Reader): AMQPMethod {
  const index = r.uint32();
  // The two methods that come with every message skip the layouts.
  if (index === Deliver.INDEX) {
    return new Deliver(r.name(), readLongLong(r), (r.octet() & 1) !== 0, r.name(), r.name());
  }
  if (index === Ack.INDEX) return new Ack(readLongLong(r), (r.octet() & 1) !== 0);
  return readByLayout(r, index);
}

function readByLayout(r: Reader, index: number): AMQPMethod {
  const layout = LAYOUTS.get(index);
  if (layout === undefined) {
    throw new InvalidFrameError(`Class ${index >>> 16} has no method ${index & 0xffff}`);
  }
  const values: unknown[] = [];
  // Neighbouring bits share an octet, lowest first. No method has more than eight.
  let bits = 0;
  let bit = 0;
  for (const [, type] of layout.fields) {
    if (type === 'bit') {
      if (bit === 0) bits = r.octet();
      values.push((bits & (1 << bit++)) !== 0);
    } else {
      bit = 0;
      values.push(readField(r, type));
    }
  }
  return new layout.type(...(values as never[]));
}

function readField(r: Reader, type: WholeByteType): unknown {
  switch (type) {
    case 'octet':
      return r.octet();
    case 'short':
      return r.uint16();
    case 'long':
      return r.uint32();
    case 'longlong':
      return readLongLong(r);
    case 'shortstr':
      return r.name();
    case 'longstr': {
      const start = r.take(r.uint32());
      return strictText(r.bytes, start, r.offset) ?? ownCopy(r.bytes, start, r.offset);
    }
    case 'table':
      return readTable(r, 'throw');
  }
}

/** Delivery tags are the only 64-bit fields, and they count up from 1. */
function readLongLong(r: Reader): number {
  const value = r.uint64();
  if (typeof value === 'number') return value;
  throw new InvalidFrameError(`The delivery tag ${value} is beyond 2^53 - 1`);
}

export function writeMethod(w: Writer, method: AMQPMethod): void {
  const index = method.INDEX;
  const layout = LAYOUTS.get(index);
  if (layout === undefined) throw wrongType('method', 'a method from pika.spec', method);
  w.ensure(4);
  w.view.setUint32(w.offset, index);
  w.offset += 4;

  let bits = 0;
  let bit = 0;
  for (const [name, type] of layout.fields) {
    const value: unknown = Reflect.get(method, name);
    if (type === 'bit') {
      if (bit === 0) writeOctet(w, (bits = 0));
      if (flag(value, name)) w.buffer[w.offset - 1] = bits |= 1 << bit;
      bit++;
    } else {
      bit = 0;
      writeField(w, type, value, name);
      if (type === 'shortstr' && !layout.hasContent) requireUtf8(value as string, name);
    }
  }
}

function requireUtf8(text: string, name: string): void {
  if (!hasLoneSurrogate(text)) return;
  throw new UnsupportedAMQPFieldException(
    `Cannot encode '${name}': it has bytes that are not UTF-8, ` +
      'for which the broker would close the connection',
  );
}

function writeField(w: Writer, type: WholeByteType, value: unknown, name: string): void {
  w.ensure(8);
  switch (type) {
    case 'octet':
      writeOctet(w, checkOctet(value, name));
      return;
    case 'short':
      w.view.setUint16(w.offset, checkShort(value, name));
      w.offset += 2;
      return;
    case 'long':
      w.view.setUint32(w.offset, checkLong(value, name));
      w.offset += 4;
      return;
    case 'longlong':
      put64(w.view, w.offset, checkLongLong(value, name));
      w.offset += 8;
      return;
    case 'shortstr':
      writeShortString(w, value, name);
      return;
    case 'longstr':
      if (typeof value !== 'string' && !isBytes(value)) {
        throw wrongType(name, 'a string or a Uint8Array', value);
      }
      if (tryLongString(w, value)) return;
      throw new UnsupportedAMQPFieldException(`Cannot encode '${name}': ${LONE_SURROGATE_REASON}`);
    case 'table':
      writeTable(w, value ?? {}, name);
  }
}
