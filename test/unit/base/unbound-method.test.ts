import { runInThisContext } from 'node:vm';
import { expect, test } from 'vitest';
import { withUnboundHint } from '../../../src/base/unbound-method.js';

/** The error of a callback that is called with no `this`. Source text keeps the compiler out. */
async function failureOf(members: string) {
  const source = `new (class Consumer { #count = 0; #save() {} ${members} })().callback`;
  const callback = runInThisContext(source) as () => unknown;
  try {
    await callback();
  } catch (error) {
    return withUnboundHint(withUnboundHint(error, callback), callback) as Error;
  }
  throw new Error('It did not fail');
}

test.for([
  'callback() { this.channel.basic_ack() }',
  'callback() { this.last = 1 }',
  'async callback() { await 0; this.save() }',
  'callback() { this.#count++ }',
  'callback() { this.#save() }',
  'callback() { const { channel } = this }',
  'callback = function () { this.save() }',
])('hints once for %s', async (members) => {
  const { message, stack } = await failureOf(members);
  expect(message.match(/\.bind\(this\)/g)).toHaveLength(1);
  expect(stack).toContain(message);
});

test.for([
  'callback = (message) => { this.id = message.id }',
  'callback = async (message) => { this.id = message.id }',
  'callback(message) { message.id; this.save() }',
  'callback() { throw new TypeError("mine"); this.save() }',
])('gives no hint for %s', async (members) => {
  expect((await failureOf(members)).message).not.toContain('bind');
});

test.for([null, undefined, 'text', 1])('returns a thrown %s as it is', (thrown) => {
  expect(withUnboundHint(thrown, () => {})).toBe(thrown);
});
