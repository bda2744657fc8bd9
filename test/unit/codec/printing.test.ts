import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { BasicProperties, Decimal, frame, spec } from '../../../src/codec/index.js';
import { python } from '../../support/python.js';

const PRINT_WITH_PIKA = String.raw`
from datetime import datetime
from decimal import Decimal
from pika import frame, spec
properties = spec.BasicProperties(content_type='text/plain', priority=0, timestamp=2**63, headers={
  'quotes': ["it's", 'a "b"', '\'"', 'a\\b\n\x00\xa0\xe4\u200b\U0001f600'], 'bytes': b'\x00a\xff\'',
  'numbers': [1, -1.5, 1e-05, 1e21, Decimal('3.14')], 'nested': {'yes': True, 'none': None},
  'times': [datetime(2020, 1, 2, 3, 4, 5), datetime(2020, 1, 2)]})
for value in [
  spec.Basic.Deliver('c', 1, False, '', 'k'), spec.Basic.QosOk(), spec.BasicProperties(), properties,
  spec.Queue.Declare(0, "it's"), frame.Method(1, spec.Queue.DeclareOk('q', 0, 0)),
  frame.Header(1, 3, properties), frame.Body(1, b'ab'), frame.Heartbeat(), frame.ProtocolHeader(),
]: print(value)
`;

test('methods, frames and properties print as they do in pika', () => {
  const properties = new BasicProperties({
    content_type: 'text/plain',
    priority: 0,
    timestamp: 2n ** 63n,
    headers: {
      quotes: ["it's", 'a "b"', `'"`, 'a\\b\n\x00\xa0\xe4\u200b\u{1f600}'],
      bytes: Buffer.from("\x00a\xff'", 'latin1'),
      numbers: [1, -1.5, 1e-5, 1e21, new Decimal('3.14')],
      nested: { yes: true, none: null },
      times: [new Date('2020-01-02T03:04:05Z'), new Date('2020-01-02T00:00:00Z')],
    },
  });
  const values = [
    new spec.Basic.Deliver('c', 1, false, '', 'k'),
    new spec.Basic.QosOk(),
    new BasicProperties(),
    properties,
    new spec.Queue.Declare(0, "it's"),
    new frame.Method(1, new spec.Queue.DeclareOk('q', 0, 0)),
    new frame.Header(1, 3, properties),
    new frame.Body(1, 'ab'),
    new frame.Heartbeat(),
    new frame.ProtocolHeader(),
  ];
  const { command, env } = python();
  const printed = execFileSync(command, ['-c', PRINT_WITH_PIKA], {
    env: { ...process.env, ...env, PYTHONIOENCODING: 'utf8' },
  });
  expect(values.map((value) => `${value}`)).toEqual(`${printed}`.trimEnd().split('\n'));
});

test('headers that contain themselves still print', () => {
  const headers: Record<string, any> = {};
  headers['self'] = headers;
  expect(`${new BasicProperties({ headers })}`).toBe(
    `<BasicProperties(["headers={'self': {...}}"])>`,
  );
});
