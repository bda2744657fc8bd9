import { lookup } from 'node:dns';
import { EventEmitter } from 'node:events';
import { isIP, type Socket } from 'node:net';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { Connector } from '../../../src/transport/connector.js';
import type { Address } from '../../../src/transport/transport.js';
import { address } from './recorder.js';

vi.mock('node:dns');
vi.mock('../../../src/base/timers.js', () => import('../../support/fake-timers.js'));

beforeEach(() => vi.useFakeTimers());
afterEach(() => {
  const left = vi.getTimerCount();
  vi.useRealTimers();
  expect(left).toBe(0);
});

const [A, B, C] = ['127.0.0.1', '127.0.0.2', '127.0.0.3'];

/** Connects to a name with these addresses, over sockets that do nothing until the test says so. */
function start(ips: string[] | 'no answer', changes: Partial<Address> = {}) {
  vi.mocked(lookup).mockImplementation(((_host: string, _options: object, done: any) => {
    if (ips === 'no answer') return;
    done(
      null,
      ips.map((ip) => ({ address: ip, family: isIP(ip) })),
    );
  }) as never);
  const sockets = new Map<string, EventEmitter>();
  const destroyed: string[] = [];
  const outcomes: any[] = [];
  const target = address(5672, { host: 'broker.test', connectTimeout: 10_000, ...changes });
  const connector = new Connector(target, {
    createSocket(ip) {
      const socket = Object.assign(new EventEmitter(), { destroy: () => destroyed.push(ip) });
      sockets.set(ip, socket);
      return socket as unknown as Socket;
    },
    connected: (_socket, peer) => outcomes.push(peer),
    failed: (error) => outcomes.push(error),
  });
  connector.start();
  return {
    connector,
    outcomes,
    destroyed,
    tried: () => [...sockets.keys()],
    accept: (ip: string) => sockets.get(ip)!.emit('connect'),
    refuse: (ip: string) =>
      sockets.get(ip)!.emit('error', Object.assign(new Error(`no ${ip}`), { code: 'EREFUSED' })),
  };
}

test('an address that answers promptly is the only one tried', () => {
  const run = start([A, B, C]);
  run.accept(A);
  expect([run.outcomes, run.tried()]).toEqual([[{ address: A, others: 2 }], [A]]);
});

test('a slow address still wins after the others have been started', () => {
  const run = start([A, B, C]);
  vi.advanceTimersByTime(9000);
  run.refuse(B);
  run.accept(A);
  expect([run.outcomes, run.destroyed]).toEqual([[{ address: A, others: 1 }], [B, C]]);
});

test('many silent addresses do not use up the timeout of the last one', () => {
  const ips = Array.from({ length: 9 }, (_, index) => `127.0.0.${index + 1}`);
  const run = start(ips, { connectTimeout: 1000 });
  vi.advanceTimersByTime(8 * 250 + 999);
  run.accept(ips[8]);
  expect(run.outcomes).toEqual([{ address: ips[8], others: 0 }]);
});

test('a refusal starts the next address at once, and families take turns', () => {
  const run = start(['::1', '::2', A, A, B]);
  for (const ip of ['::1', A, '::2']) run.refuse(ip);
  run.accept(B);
  expect(run.tried()).toEqual(['::1', A, '::2', B]);
  expect(run.outcomes).toEqual([{ address: B, others: 0 }]);
});

test('fails only when every address has, and names each reason', () => {
  const run = start([A, B]);
  vi.advanceTimersByTime(250);
  run.refuse(B);
  expect(run.outcomes).toEqual([]);
  vi.advanceTimersByTime(9750);
  expect(run.outcomes).toHaveLength(1);
  expect(run.outcomes[0].message).toBe(`no ${B}; connect ETIMEDOUT ${A}:5672 after 10 s`);
  expect(run.outcomes[0].code).toBe('EREFUSED');
});

test('leaves out the addresses to avoid', () => {
  const run = start([A, B, C], { avoid: [A] });
  run.accept(B);
  expect([run.outcomes, run.tried()]).toEqual([[{ address: B, others: 1 }], [B]]);
});

test('tries avoided addresses if no other is left, and then offers no others', () => {
  const run = start([A, B], { avoid: [A, B] });
  run.accept(A);
  expect(run.outcomes).toEqual([{ address: A, others: 0 }]);
});

test('gives up on a lookup that gets no answer', () => {
  const run = start('no answer');
  vi.advanceTimersByTime(10_000);
  expect(run.outcomes.map((error) => error.code)).toEqual(['ETIMEDOUT']);
});

test('stop ends every attempt, and nothing is reported after it', () => {
  const run = start([A, B, C]);
  vi.advanceTimersByTime(250);
  run.connector.stop();
  run.accept(A);
  run.refuse(B);
  expect([run.outcomes, run.destroyed]).toEqual([[], [A, B]]);
});
