import { Buffer } from 'node:buffer';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { UnroutableError } from '../../../src/base/exceptions.js';
import { BasicProperties, spec } from '../../../src/codec/index.js';
import { ReturnedMessage } from '../../../src/codec/returned-message.js';
import { ConfirmTracker } from '../../../src/protocol/confirms.js';
import { Snapshot } from '../../../src/protocol/publication.js';
import { ReplyAddresses } from '../../../src/session/publish-defaults.js';
import { Outcomes, publication } from '../../support/scripted-core.js';

const message = (routingKey: string, body = '', isAsked = false) =>
  publication(body, { routingKey, mandatory: isAsked || null, mandatoryByDefault: !isAsked });

/** A tracker whose messages have their sequence numbers as bodies. */
function tracking() {
  const tracker = new ConfirmTracker();
  const sent: { queue: string; outcomes: Outcomes }[] = [];
  return {
    tracker,
    sent,
    names: () => sent.map(({ outcomes }) => outcomes.names.join()),
    publish(queue: string, isAsked = false) {
      const outcomes = new Outcomes();
      const next = message(queue, String(sent.push({ queue, outcomes })), isAsked);
      tracker.add(outcomes, next, isAsked ? Snapshot.of(next) : null);
    },
    sendBack(sequence: number) {
      const method = new spec.Basic.Return(312, 'NO_ROUTE', '', sent[sequence - 1]!.queue);
      tracker.returned(
        new ReturnedMessage(method, new BasicProperties(), Buffer.from(`${sequence}`)),
      );
    },
  };
}

test("a return that passes an earlier message's confirm is blamed on neither", () => {
  const { tracker, publish, sendBack, names } = tracking();
  for (const queue of ['deleted', 'other', 'deleted']) publish(queue);
  sendBack(3);
  tracker.confirm(2, true, true);
  expect(names()).toEqual(['', 'ok', '']);
  expect(['deleted', 'other'].map((queue) => tracker.holdsBack(message(queue)))).toEqual([
    true,
    false,
  ]);
  tracker.confirm(3, false, true);
  expect(names()).toEqual(['PublishOutcomeUnknown', 'ok', 'PublishOutcomeUnknown']);
  expect(tracker.holdsBack(message('deleted'))).toBe(false);
});

test('what has come back is unroutable even if its confirm is lost', () => {
  const { tracker, publish, sendBack, names } = tracking();
  for (const queue of ['missing', 'missing', 'other']) publish(queue);
  sendBack(1);
  tracker.confirm(1, false, true);
  sendBack(2);
  tracker.fail(new Error('Lost'), false);
  expect(names()).toEqual(['UnroutableError', 'UnroutableError', 'PublishOutcomeUnknown']);
});

test('in any order of returns and confirms, each publish has one outcome, and a true one', () => {
  const step = fc.tuple(fc.constantFrom('publish', 'route', 'confirm'), fc.nat(11), fc.boolean());
  const property = fc.property(fc.array(step, { maxLength: 80, size: 'max' }), (steps) => {
    const { tracker, sent, publish, sendBack } = tracking();
    const isReturned: boolean[] = [];
    let unconfirmed: number[] = [];
    const route = (isLost: boolean) => {
      const sequence = isReturned.length + 1;
      const { queue } = sent[sequence - 1]!;
      isReturned.push(queue === 'missing' || (queue === 'changing' && isLost));
      if (isReturned.at(-1)) sendBack(sequence);
      unconfirmed.push(sequence);
    };
    for (const [kind, n, flag] of steps) {
      const queue = ['present', 'missing', 'changing'][n % 3]!;
      const tag = unconfirmed[n % unconfirmed.length];
      if (kind === 'publish' && !tracker.holdsBack(message(queue))) publish(queue, n > 8);
      else if (kind === 'route' && isReturned.length < sent.length) route(flag);
      else if (kind === 'confirm' && tag !== undefined) {
        tracker.confirm(tag, flag, true);
        unconfirmed = unconfirmed.filter((other) => (flag ? other > tag : other !== tag));
      }
    }
    while (isReturned.length < sent.length) route(false);
    tracker.confirm(0, true, true);

    sent.forEach(({ queue, outcomes }, index) => {
      const allowed = [isReturned[index] ? 'UnroutableError' : 'ok'];
      if (queue === 'changing') allowed.push('PublishOutcomeUnknown');
      expect(allowed).toContain(outcomes.names.join());
      const [outcome] = outcomes.all;
      if (outcome instanceof UnroutableError)
        expect(String(outcome.messages[0]!.body)).toBe(`${index + 1}`);
    });
    expect([tracker.size, tracker.hasGroups]).toEqual([0, false]);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test('recent reply addresses are remembered, and old ones are let go', () => {
  const addresses = new ReplyAddresses();
  for (let n = 0; n < 25_000; n++) addresses.add(`reply.${n}`);
  expect([0, 15_000, 24_999].map((n) => addresses.has(`reply.${n}`))).toEqual([false, true, true]);
});
