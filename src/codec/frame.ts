/**
 * Whole frames as objects, under pika's names. A call such as `queue_declare` returns a `Method`.
 * @module frame
 */
import { Buffer } from 'node:buffer';
import type { BasicProperties } from './basic-properties.js';
import {
  HEARTBEAT_FRAME,
  PROTOCOL_HEADER,
  writeBodyFrame,
  writeHeaderFrame,
  writeMethodFrame,
} from './encode.js';
import { FRAME_BODY, FRAME_HEADER, FRAME_HEARTBEAT, FRAME_METHOD } from './generated/constants.js';
import { MAX_FRAME_SIZE } from './limits.js';
import { checkLongLong, checkShort } from './method-codec.js';
import type { AMQPMethod } from './method.js';
import { describe } from './python-repr.js';
import { collect, type Writer } from './writer.js';

function marshalOn(channel: number, write: (w: Writer) => void): Buffer {
  checkShort(channel, 'channel_number');
  return collect(write);
}

/** A method of unknown class, with the fields that programs read from the broker's answers. */
export interface AnyMethod extends AMQPMethod {
  /** In `Queue.DeclareOk`. */
  readonly queue?: string;
  /** In `Queue.DeclareOk`, `Queue.PurgeOk` and `Queue.DeleteOk`. */
  readonly message_count?: number;
  /** In `Queue.DeclareOk`. */
  readonly consumer_count?: number;
  /** In `Basic.ConsumeOk`, `Basic.Cancel` and `Basic.CancelOk`. */
  readonly consumer_tag?: string;
  /** In `Basic.Ack` and `Basic.Nack`. */
  readonly delivery_tag?: number;
  /** In `Basic.Ack` and `Basic.Nack`. */
  readonly multiple?: boolean;
  /** In `Connection.Blocked`. */
  readonly reason?: string;
}

/** A frame that carries a method. */
export class Method<M extends AMQPMethod = AnyMethod> {
  /** `spec.FRAME_METHOD`. */
  readonly frame_type = FRAME_METHOD;

  constructor(
    /** The channel, or 0 for the connection itself. */
    readonly channel_number: number,
    /** The method, with its fields. */
    readonly method: M,
  ) {}

  /** Returns the frame's bytes. Throws, naming the field, if one cannot be encoded exactly. */
  marshal(): Buffer {
    return marshalOn(this.channel_number, (w) => {
      writeMethodFrame(w, this.channel_number, this.method, MAX_FRAME_SIZE);
    });
  }

  /** Returns the frame as pika prints it. */
  toString(): string {
    return describe('METHOD', this);
  }
}

/** The frame that comes between a message's method and its body. */
export class Header {
  /** `spec.FRAME_HEADER`. */
  readonly frame_type = FRAME_HEADER;

  constructor(
    /** The channel. */
    readonly channel_number: number,
    /** How many bytes the body frames hold in all. If 0, none follows. */
    readonly body_size: number,
    /** The message's properties. */
    readonly properties: BasicProperties,
  ) {}

  /** Returns the frame's bytes. Throws, naming the property or key, if one cannot be encoded exactly. */
  marshal(): Buffer {
    const bodySize = checkLongLong(this.body_size, 'body_size');
    return marshalOn(this.channel_number, (w) => {
      writeHeaderFrame(w, this.channel_number, bodySize, this.properties, MAX_FRAME_SIZE);
    });
  }

  /** Returns the frame as pika prints it. */
  toString(): string {
    return describe('Header', this);
  }
}

/** A frame that carries a message's body, or part of it. */
export class Body {
  /** `spec.FRAME_BODY`. */
  readonly frame_type = FRAME_BODY;
  /** The bytes. */
  readonly fragment: Buffer;

  /** A string is taken as UTF-8. Bytes are not copied. */
  constructor(
    /** The channel. */
    readonly channel_number: number,
    fragment: Uint8Array | string,
  ) {
    this.fragment =
      typeof fragment === 'string'
        ? Buffer.from(fragment)
        : Buffer.from(fragment.buffer, fragment.byteOffset, fragment.length);
  }

  /** Returns the frame's bytes. */
  marshal(): Buffer {
    return marshalOn(this.channel_number, (w) => {
      writeBodyFrame(w, this.channel_number, this.fragment, 0, this.fragment.length);
    });
  }

  /** Returns the frame as pika prints it. */
  toString(): string {
    return describe('Body', this);
  }
}

/** The frame that shows an idle peer to be alive. */
export class Heartbeat {
  /** `spec.FRAME_HEARTBEAT`. */
  readonly frame_type = FRAME_HEARTBEAT;
  /** Always 0. */
  readonly channel_number = 0;

  /** Returns the frame's bytes. */
  marshal(): Buffer {
    return Buffer.from(HEARTBEAT_FRAME);
  }

  /** Returns the frame as pika prints it. */
  toString(): string {
    return describe('Heartbeat', this);
  }
}

/** The eight bytes that open a connection. A broker sends its own only to refuse the version. */
export class ProtocolHeader {
  /** -1, as in pika: on the wire this is not a frame. */
  readonly frame_type = -1;

  constructor(
    /** The protocol's major version. */
    readonly major = 0,
    /** The protocol's minor version. */
    readonly minor = 9,
    /** The protocol's revision. */
    readonly revision = 1,
  ) {}

  /** Returns the header's bytes. */
  marshal(): Buffer {
    return Buffer.from([...PROTOCOL_HEADER.subarray(0, 5), this.major, this.minor, this.revision]);
  }

  /** Returns the frame as pika prints it. */
  toString(): string {
    return describe('ProtocolHeader', this);
  }
}

/** Any frame. `frame_type` or `instanceof` tells them apart. */
export type Frame = Method | Header | Body | Heartbeat | ProtocolHeader;
