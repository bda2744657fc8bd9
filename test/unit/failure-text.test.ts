import { expect, test } from 'vitest';
import { DoNotRetry } from '../../src/base/exceptions.js';
import { failureText } from '../../src/consumer/failure-text.js';
import { BadBody } from '../../src/service/schema.js';

const coded = (error: Error, code: unknown) => Object.assign(error, { code });
const refused = coded(new Error('connect ECONNREFUSED ::1:80'), 'ECONNREFUSED');
const circular = new Error('Again');
circular.cause = circular;
const { proxy: revoked, revoke } = Proxy.revocable({}, {});
revoke();

test.for<[unknown, string]>([
  [new Error('It broke'), 'It broke'],
  [new DoNotRetry('Hopeless'), 'Hopeless'],
  ['Only text', 'Only text'],
  [coded(new RangeError('Too far'), 'E_FAR'), 'RangeError [E_FAR]: Too far'],
  [coded(new Error('Duplicate key'), 23505), '[23505]: Duplicate key'],
  [
    new TypeError('fetch failed', { cause: refused }),
    'TypeError: fetch failed; caused by connect ECONNREFUSED ::1:80',
  ],
  [
    coded(new AggregateError([refused]), 'ECONNREFUSED'),
    'AggregateError: ECONNREFUSED; caused by connect ECONNREFUSED ::1:80',
  ],
  [new BadBody('Not decoded', 'secret', { cause: new Error('secret') }), 'Not decoded'],
  [circular, 'Again'],
  [new Error('Odd', { cause: revoked }), 'Odd; caused by The handler failed'],
])('failure %# is described', ([error, text]) => expect(failureText(error)).toBe(text));

test('long messages leave room for their causes, within 1,000 characters', () => {
  const long = (cause: unknown) => new Error('x'.repeat(5000), { cause });
  const text = failureText(long(long(refused)));
  expect(text).toMatch(/^x{300,}; caused by x{300,}; caused by connect ECONNREFUSED ::1:80$/);
  const endless = (): Error => Object.defineProperty(long(null), 'cause', { get: endless });
  expect(failureText(endless()).length).toBeLessThanOrEqual(1000);
});
