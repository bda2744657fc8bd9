// The least that a client can do, as a floor for the figures: it checks nothing, handles no failure,
// and reuses the encoded start of a message. Like pika-ts, it copies each body once and returns a
// promise for each confirm. A body must fit one frame.
import { connect } from 'node:net';
import { bodyOf, inLanes, needsConfirms, type Client, type Job } from '../job.js';

const [METHOD, HEADER, BODY, FRAME_END] = [1, 2, 3, 206];
const FRAME_MAX = 131072;
/** The flag of `delivery_mode`, and its value. */
const PERSISTENT = [0x10, 0, 2];
const BASIC_ACK = (60 << 16) | 80;

type Bytes = string | number[] | Buffer;
const join = (...parts: Bytes[]) => Buffer.concat(parts.map((part) => Buffer.from(part)));
const long = (value: number) => [24, 16, 8, 0].map((shift) => (value >>> shift) & 255);
const short = (text: string) => join([text.length], text);
const frame = (type: number, channel: number, payload: Buffer) =>
  join([type, 0, channel], long(payload.length), payload, [FRAME_END]);
const method = (channel: number, classId: number, methodId: number, ...fields: Bytes[]) =>
  frame(METHOD, channel, join([0, classId, 0, methodId], ...fields));

export async function open(job: Job): Promise<Client> {
  const { hostname: host, port, username, password } = new URL(job.url);
  const body = bodyOf(job);
  const [input, output] = [Buffer.alloc(FRAME_MAX), Buffer.alloc(2 * FRAME_MAX)];
  const confirms = new Array<(() => void) | null>(job.window);
  let [published, confirmed, unsent] = [0, 0, 0];
  let answered = () => {};

  /** It counts on the broker's few small frames to arrive whole. The runner's count would show otherwise. */
  function received(size: number) {
    for (let at = 0; at < size; at += 8 + input.readUInt32BE(at + 3)) {
      if (input.readUInt32BE(at + 7) !== BASIC_ACK) answered();
      else {
        for (const tag = input.readUInt32BE(at + 15); confirmed < tag; confirmed++) {
          confirms[confirmed % job.window]!();
          confirms[confirmed % job.window] = null;
        }
      }
    }
    return true;
  }

  const onread = { buffer: input, callback: received };
  const socket = connect({ host, port: Number(port), noDelay: true, onread });
  const ask = (...request: Bytes[]) =>
    new Promise<void>((resolve) => {
      answered = resolve;
      socket.write(join(...request));
    });

  const login = `\0${username}\0${password}`;
  await ask('AMQP', [0, 0, 9, 1]);
  await ask(method(0, 10, 11, long(0), short('PLAIN'), long(login.length), login, short('en_US')));
  await ask(
    method(0, 10, 31, [0, 1], long(FRAME_MAX), [0, 0]),
    method(0, 10, 40, short('/'), [0, 0]),
  );
  await ask(method(1, 20, 10, [0]));
  if (needsConfirms(job)) await ask(method(1, 85, 10, [0]));

  /** Returns all the bytes of a message that come before its body. */
  const startOf = (queue: string) =>
    join(
      method(1, 60, 40, [0, 0], short(''), short(queue), [0]),
      frame(HEADER, 1, join([0, 60, 0, 0], long(0), long(body.length), PERSISTENT)),
      [BODY, 0, 1],
      long(body.length),
    );

  function append(start: Buffer) {
    output.set(start, unsent);
    output.set(body, unsent + start.length);
    unsent += start.length + body.length;
    output[unsent++] = FRAME_END;
  }

  function flush() {
    socket.write(output.subarray(0, unsent));
    unsent = 0;
  }

  const awaitConfirm = (resolve: () => void) => void (confirms[published++ % job.window] = resolve);

  return {
    async publish(queue, count) {
      const start = startOf(queue);
      for (let sent = 1; sent <= count; sent++) {
        append(start);
        if (unsent < FRAME_MAX && sent < count) continue;
        flush();
        if (socket.writableLength > 0) await new Promise((done) => socket.write('', done));
      }
      await ask(method(1, 50, 10, [0, 0], short(queue), [1], long(0)));
    },

    confirm(queue, count) {
      const start = startOf(queue);
      return inLanes(count, job.window, () => {
        if (unsent === 0) process.nextTick(flush);
        append(start);
        return new Promise<void>(awaitConfirm);
      });
    },

    close: () => socket.destroy(),
  };
}
