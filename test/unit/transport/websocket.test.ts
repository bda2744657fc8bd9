import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { openWebSocket } from '../../../src/transport/websocket.js';
import { address, Recorder } from './recorder.js';

vi.mock('../../../src/base/timers.js', () => import('../../support/fake-timers.js'));

/** Lets a test decide when bytes leave. */
class ScriptedWebSocket {
  static last: ScriptedWebSocket;
  bufferedAmount = 0;
  sent: string[] = [];
  isClosed = false;
  onopen?: () => void;
  onmessage?: (event: object) => void;
  onerror?: (event: object) => void;
  onclose?: (event: object) => void;

  constructor() {
    ScriptedWebSocket.last = this;
  }

  send(bytes: Buffer) {
    this.sent.push(bytes.toString());
    this.bufferedAmount += bytes.length;
  }

  close() {
    this.isClosed = true;
  }
}

function open() {
  const events = new Recorder();
  const target = address(80, { webSocketUrl: 'ws://127.0.0.1:80/', connectTimeout: 1000 });
  return { transport: openWebSocket(target, events), events, socket: ScriptedWebSocket.last };
}

beforeEach(() => {
  vi.useFakeTimers();
  vi.stubGlobal('WebSocket', ScriptedWebSocket);
});
afterEach(() => vi.useRealTimers().unstubAllGlobals());

test('reports bytes as written only as they leave, and then keeps no timer', () => {
  const { transport, events, socket } = open();
  socket.onopen?.();
  transport.write([Buffer.from('early')]);
  transport.write([Buffer.from('later')]);
  expect(socket.sent).toEqual(['early', 'later']);
  for (const left of [10, 3, 0]) {
    socket.bufferedAmount = left;
    vi.advanceTimersByTime(100);
    expect(events.writtenBytes).toBe(10 - left);
  }
  expect(vi.getTimerCount()).toBe(0);
});

test('delivers bytes, and then the reason for the close', () => {
  const { events, socket } = open();
  socket.onopen?.();
  socket.onmessage?.({ data: Uint8Array.of(104, 105).buffer });
  socket.onclose?.({ code: 1001, reason: 'going away' });
  socket.onerror?.({});
  expect([events.text, events.error?.message]).toEqual([
    'hi',
    'The peer closed the WebSocket (1001 going away)',
  ]);
});

test('refuses text', () => {
  const { events, socket } = open();
  socket.onopen?.();
  socket.onmessage?.({ data: 'CONNECTED' });
  expect(events.error?.message).toContain('sent text');
});

test('gives up on a link that never opens', () => {
  const { events, socket } = open();
  vi.advanceTimersByTime(1000);
  expect([events.error?.code, socket.isClosed]).toEqual(['ETIMEDOUT', true]);
});

test('says so where there is no WebSocket', async () => {
  vi.stubGlobal('WebSocket', undefined);
  const { events } = open();
  expect(events.error).toBeUndefined();
  await vi.advanceTimersByTimeAsync(0);
  expect(events.error?.message).toContain('no global WebSocket');
});
