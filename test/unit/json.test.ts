// A value arrives exact, or fails.
import { execFileSync } from 'node:child_process';
import { Readable } from 'node:stream';
import { inspect } from 'node:util';
import { runInNewContext } from 'node:vm';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test } from 'vitest';
import { DoNotRetry } from '../../src/base/exceptions.js';
import { jsonText } from '../../src/client/json-text.js';
import { parseJson } from '../../src/service/json.js';

const RUNS = { seed: 1, numRuns: 300 };

class Order {
  id = 1;
  describe = () => 'an order';
}

class Account {
  readonly #owner = 'secret';
  get owner() {
    return this.#owner;
  }
}

class Savings extends Account {}

class Printable extends Account {
  print = () => this.owner;
}

describe('sending', () => {
  test.for<[unknown, string]>([
    [1234567890123456789n, '1234567890123456789'],
    [
      { a: [-(2n ** 70n), 0n, '1n'], b: Object(5n) },
      '{"a":[-1180591620717411303424,0,"1n"],"b":5}',
    ],
    [{ a: undefined, b: new Date(0) }, '{"b":"1970-01-01T00:00:00.000Z"}'],
    [{ a: { toJSON: (key: string) => [key, 1n] } }, '{"a":["a",1]}'],
    [Object.assign(new Map([[1, 2]]), { toJSON: () => 'mine' }), '"mine"'],
    [[new Order(), new (class {})(), Object.create(null)], '[{"id":1},{},{}]'],
    [
      [Object.assign(new Printable(), { id: 1 }), new (class extends class {} {})()],
      '[{"id":1},{}]',
    ],
    [[Object(1), Object('a'), Object(true)], '[1,"a",true]'],
    [{ constructor: 'x', then: 1, toJSON: 2 }, '{"constructor":"x","then":1,"toJSON":2}'],
    [runInNewContext('({ a: [new Date(0)] })'), '{"a":["1970-01-01T00:00:00.000Z"]}'],
  ])('value %# has its text', ([value, text]) => expect(jsonText(value)).toBe(text));

  test("a program's own BigInt.prototype.toJSON decides", () => {
    onTestFinished(() => void Reflect.deleteProperty(BigInt.prototype, 'toJSON'));
    Reflect.set(BigInt.prototype, 'toJSON', function (this: bigint) {
      return `${this}`;
    });
    expect(jsonText({ id: 7n })).toBe('{"id":"7"}');
  });

  test.for<[string, unknown]>([
    ['await missing', Promise.resolve('secret')],
    ['await missing', { then() {}, query: 'secret' }],
    ['Object.fromEntries', new Map([['secret', 1]])],
    ['Map', Object.assign(new Map(), { field: 1 })],
    ['Map', runInNewContext('new Map()')],
    ['Array.from', new Set(['secret'])],
    ['WeakMap', new WeakMap()],
    ['RegExp', /secret/],
    ['Error', Object.assign(new Error('secret'), { code: 1 })],
    ['Uint8Array', Uint8Array.of(1)],
    ['ArrayBuffer', new ArrayBuffer(1)],
    ['URLSearchParams', new URLSearchParams('secret=1')],
    ['Generator', (function* () {})()],
    ['Array.from', new Map([[1, 'secret']]).values()],
    ['Array.from', ['secret'].entries()],
    ['Readable', Readable.from(['secret'])],
    ['Account', new Account()],
    ['Savings', new Savings()],
    ['Printable', new Printable()],
    ['invalid Date', new Date(NaN)],
    ['NaN', NaN],
    ['NaN', Object(NaN)],
    ['-Infinity', -Infinity],
    ['a function', () => {}],
    ['a symbol', Symbol('secret')],
    ['Set', { toJSON: () => new Set() }],
  ])('is refused at any depth: %s', ([word, value]) => {
    for (const whole of [value, [value], { a: 1n, b: [{ c: value }] }, { a: { b: value } }]) {
      expect(() => jsonText(whole)).toThrow(TypeError);
      expect(() => jsonText(whole)).toThrow(word);
      expect(() => jsonText(whole)).not.toThrow('secret');
    }
  });

  test('a gap in an array and a cycle are refused', () => {
    expect(() => jsonText([1, undefined])).toThrow("undefined under the key '1'");
    expect(() => jsonText(Array(1))).toThrow(TypeError);
    const cycle: Record<string, unknown> = {};
    cycle.left = cycle.right = cycle;
    expect(() => jsonText(cycle)).toThrow(/circular/);
  });
});

describe('receiving', () => {
  const NUMBERS =
    '[9007199254740991,9007199254740992,-9007199254740993,1e21,12345678901234567890.5,"1234567890123456789"]';
  const VALUES = [
    2 ** 53 - 1,
    2n ** 53n,
    -(2n ** 53n) - 1n,
    1e21,
    1.2345678901234567e19,
    '1234567890123456789',
  ];

  test('only an integer beyond 2^53 is a bigint', () => {
    expect(parseJson(NUMBERS)).toEqual(VALUES);
    expect(parseJson('9'.repeat(400))).toBe(10n ** 400n - 1n);
  });

  test('it is the same where the engine gives the text of a number', () => {
    const flags = 'rawJSON' in JSON ? [] : ['--harmony-json-parse-with-source'];
    const source = `
      const { parseJson } = await import(${JSON.stringify(new URL('../../src/service/json.ts', import.meta.url))});
      console.log('rawJSON' in JSON, parseJson(process.argv[1]));`;
    const args = [...flags, '--import', 'tsx', '--input-type=module', '-e', source, NUMBERS];
    const env = { ...process.env, FORCE_COLOR: '0' };
    const output = execFileSync(process.execPath, args, { encoding: 'utf8', env });
    expect(output).toBe(`true ${inspect(VALUES)}\n`);
  });

  test('a bigint changes nothing else in a body, on either side', () => {
    const big = fc.bigInt({ min: 2n ** 53n, max: 2n ** 80n });
    const property = fc.property(fc.json({ stringUnit: 'binary' }), big, (text, id) => {
      const other: unknown = JSON.parse(text);
      const whole = `[${id},${JSON.stringify(other)}]`;
      expect(jsonText([id, other])).toBe(whole);
      const [first, second] = parseJson(whole) as unknown[];
      expect([first, jsonText(second)]).toEqual([id, JSON.stringify(other)]);
    });
    fc.assert(property, RUNS);
  });

  test('beside a bigint, __proto__ is a key, and the last use of a key counts', () => {
    const value = parseJson('{"__proto__":{"admin":true},"a":1,"a":9007199254740993}') as object;
    expect(Object.entries(value)).toEqual([
      ['__proto__', { admin: true }],
      ['a', 2n ** 53n + 1n],
    ]);
    expect('admin' in value).toBe(false);
  });

  test.for([
    ['secret', 'syntax error at position 0'],
    ['{"secret": nope}', 'syntax error at position 11'],
    ['{"secret": 1,}', 'syntax error at position 13'],
    ['["secret", 1', 'syntax error at position 12'],
    ['x at position 42', 'syntax error at position 0'],
    ['[1e999]', 'too large'],
    ['9'.repeat(5000), 'too large'],
    [`[9007199254740993,${'['.repeat(256)}${']'.repeat(256)}]`, '256 levels'],
  ])('bad text %# is refused with its cause', ([text, cause]) => {
    expect(() => parseJson(text!)).toThrow(DoNotRetry);
    expect(() => parseJson(text!)).toThrow(cause);
    expect(() => parseJson(text!)).not.toThrow('secret');
  });
});
