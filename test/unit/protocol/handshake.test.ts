import { expect, test } from 'vitest';
import { frame, spec, type AMQPMethod } from '../../../src/codec/index.js';
import { ScriptedPeer } from '../../support/scripted-core.js';

const { Start, Tune, TuneOk } = spec.Connection;

function tuned(product: string, version: string, frameMax: number) {
  const peer = new ScriptedPeer({ frameMax });
  peer.say(0, new Start(0, 9, { product, version }), new Tune(2047, 131072, 60));
  return peer;
}

test.each([
  ['RabbitMQ', '4.0.9', 4096, 4096],
  ['RabbitMQ', '4.1.0', 4096, 8192],
  ['RabbitMQ', '4.10.0-rc.1', 8191, 8192],
  ['RabbitMQ', '5.0.0', 4096, 8192],
  ['RabbitMQ', '4.2.0', 9000, 9000],
  ['LavinMQ', '4.2.0', 4096, 4096],
])('%s %s, asked for a frame_max of %i, is told %i', (product, version, wanted, told) => {
  expect(tuned(product, version, wanted).methods()[1]).toEqual(new TuneOk(2047, told, 60));
});

test.each([
  [4096, true],
  [8192, false],
])('a hang-up after a frame_max of %i names it: %s', (frameMax, isNamed) => {
  const peer = tuned('Other', '1', frameMax);
  peer.core.dropped(new Error('The socket closed'));
  expect(peer.closes[0]?.message.includes('frame_max')).toBe(isNamed);
});

test("a connection's round trip is the quickest answer of its handshake", () => {
  const { core } = new ScriptedPeer();
  const say = (at: number, method: AMQPMethod) =>
    core.receive(new frame.Method(0, method).marshal(), at);
  say(30, new Start(0, 9, {}));
  say(34, new Tune(2047, 131072, 60));
  say(40, new spec.Connection.OpenOk());
  say(41, new spec.Connection.Unblocked());
  expect(core.roundTrip).toBe(4);
});
