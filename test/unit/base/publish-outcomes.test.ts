import { expect, test } from 'vitest';
import { exceptions } from '../../../src/index.js';

const {
  AMQPConnectionError,
  ChannelClosedByBroker,
  PublishBatchError,
  PublishNotSent,
  PublishOutcomeUnknown,
  StreamLostError,
} = exceptions;

test.each([PublishNotSent, PublishOutcomeUnknown])(
  'a publish outcome is an AMQPConnectionError only if its cause is one (%#)',
  (Outcome) => {
    const cause = Object.assign(new StreamLostError(), { host: 'broker', port: 5672 });
    const lost = new Outcome('lost', { cause });
    expect(
      [Outcome, AMQPConnectionError, StreamLostError].map((type) => lost instanceof type),
    ).toEqual([true, true, false]);
    expect(lost).toMatchObject({ name: Outcome.name, host: 'broker', port: 5672 });
    for (const other of [new ChannelClosedByBroker(404, ''), undefined]) {
      expect(new Outcome('other', { cause: other }) instanceof AMQPConnectionError).toBe(false);
    }
  },
);

test('a failed batch is an AMQPConnectionError only if its first failure is one', () => {
  const batches = [new StreamLostError(), new ChannelClosedByBroker(404, '')].map(
    (cause) =>
      new PublishBatchError([{ index: 0, error: new PublishOutcomeUnknown('', { cause }) }], ''),
  );
  expect(batches.map((error) => error instanceof AMQPConnectionError)).toEqual([true, false]);
});
