/** Python's calling convention: any positional prefix, then one plain object of keywords. */
import { badArgument } from './call-site.js';
import { OLD_SPELLINGS } from './old-spellings.js';

/** Checks one argument and returns its clean value. `undefined` stands for an omitted argument. */
export type Check<T> = (value: unknown, name: string) => T;

/** The values of a call, by parameter name. */
export type Bound<Checks> = {
  [Name in keyof Checks]: Checks[Name] extends Check<infer T> ? T : never;
};

/** Parameters for which people pass a plain object by position, and what to write instead. */
const MISTAKEN_FOR_KEYWORDS = new Map<string | undefined, string>([
  ['arguments', 'a table goes in as { arguments: { ... } }'],
  ['properties', 'properties go in as { properties: { ... } }'],
  ['body', 'an object goes in as { json: object }'],
]);

const AS_CREDENTIALS =
  'A login goes in as { credentials: new PlainCredentials(username, password) }.';
const AS_URL = 'A URL goes in by itself, or as new URLParameters(url).';

/** Keywords of other clients that look like none of ours, and what to write instead. */
const FOREIGN_KEYWORDS = new Map([
  ['ConnectionParameters user', AS_CREDENTIALS],
  ['ConnectionParameters username', AS_CREDENTIALS],
  ['ConnectionParameters password', AS_CREDENTIALS],
  ['ConnectionParameters url', AS_URL],
  ['ConnectionParameters uri', AS_URL],
  ['ConnectionParameters vhost', "Did you mean 'virtual_host'?"],
  ['ConnectionParameters hostname', "Did you mean 'host'?"],
  ['RpcServer.start arguments', "A queue's arguments go in as declare: { arguments }."],
  ['basic_consume noAck', "Did you mean 'auto_ack'?"],
  ['basic_get noAck', "Did you mean 'auto_ack'?"],
  ['consume noAck', "Did you mean 'auto_ack'?"],
]);

/** True for an object literal, also one from another realm (a test runner's sandbox). */
export function isPlainObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== 'object' || value === null) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  return (
    prototype === Object.prototype ||
    prototype === null ||
    Object.getPrototypeOf(prototype) === null
  );
}

/** {@link isPlainObject}, with a short cut for a literal: asking for a prototype is slow. */
function isKeywords(value: unknown): value is Record<string, unknown> {
  return (value as object | null | undefined)?.constructor === Object || isPlainObject(value);
}

/**
 * Whether `object` has `key` only because some library added it to `Object.prototype`, in any realm.
 * Hot loops first ask `Object.prototype.hasOwnProperty.call`, which V8 answers from the state of a
 * `for...in` loop at no cost.
 */
export function isFromObjectPrototype(object: object, key: string): boolean {
  let owner = object as object | null;
  while (owner !== null && !Object.hasOwn(owner, key)) {
    owner = Object.getPrototypeOf(owner) as object | null;
  }
  return owner !== null && Object.hasOwn(owner, 'isPrototypeOf');
}

/** Returns a copy with no prototype, in which an absent key is `undefined` whatever `Object.prototype` has. */
export function ownProperties<T extends object>(object: T): T {
  return Object.assign(Object.create(null) as T, object);
}

/** The parameters of one call, in positional order, each with its default and check. */
export class Signature<Checks extends Record<string, Check<unknown>>> {
  readonly names: readonly string[];
  private readonly checks: readonly Check<unknown>[];
  private readonly slots = new Map<string, number>();
  private readonly droppedFlag: string | undefined;
  /** How many of the parameters can be given by position. */
  readonly positional: number;

  /** Parameters from `firstKeywordOnly` on cannot be given by position. */
  constructor(
    readonly call: string,
    checks: Checks,
    firstKeywordOnly?: keyof Checks & string,
  ) {
    this.names = Object.keys(checks);
    this.checks = Object.values(checks);
    this.positional =
      firstKeywordOnly === undefined ? this.names.length : this.names.indexOf(firstKeywordOnly);
    this.names.forEach((name, slot) => this.slots.set(name, slot));
    const { keywords = {}, droppedFlag } = ownProperties(OLD_SPELLINGS.get(call) ?? {});
    this.droppedFlag = droppedFlag;
    for (const [old, name] of Object.entries(keywords)) {
      this.slots.set(old, this.names.indexOf(name));
    }
  }

  /** Binds and checks a call's arguments. */
  bind(args: readonly unknown[]): Bound<Checks> {
    const values = this.arrange(args);
    const bound: Record<string, unknown> = {};
    try {
      this.names.forEach((name, slot) => {
        bound[name] = (this.checks[slot] as Check<unknown>)(values[slot], name);
      });
    } catch (error) {
      throw badArgument(error);
    }
    return bound as Bound<Checks>;
  }

  /** Returns the arguments in positional order, unchecked, for hot calls that check their own. */
  arrange(args: readonly unknown[]): readonly unknown[] {
    const keywords = args.length === 0 ? undefined : args[args.length - 1];
    const hasKeywords = isKeywords(keywords);
    const count = hasKeywords ? args.length - 1 : args.length;
    if (count > this.positional) {
      if (this.droppedFlag !== undefined && typeof args[this.positional] === 'boolean') {
        this.checkDroppedFlag(args[this.positional]);
        return this.arrange(
          args.map((value, slot) => (slot === this.positional ? undefined : value)),
        );
      }
      this.refuseExtra(args, count);
    }
    if (!hasKeywords) return args;

    const values = new Array<unknown>(this.names.length);
    for (let slot = 0; slot < count; slot++) values[slot] = args[slot];
    for (const keyword in keywords) {
      const isOwn = Object.prototype.hasOwnProperty.call(keywords, keyword);
      if (!isOwn && isFromObjectPrototype(keywords, keyword)) continue;
      const slot = this.slots.get(keyword);
      const value = keywords[keyword];
      if (slot === undefined) {
        if (keyword !== this.droppedFlag) throw this.unknownKeyword(keyword, count);
        this.checkDroppedFlag(value);
        continue;
      }
      if (value === undefined) continue;
      if (values[slot] !== undefined) {
        throw new TypeError(`${this.call}() got two values for '${this.names[slot] as string}'`);
      }
      values[slot] = value;
    }
    return values;
  }

  private checkDroppedFlag(value: unknown): void {
    if (value === false || value === undefined) return;
    throw new RangeError(
      `'${this.droppedFlag as string}' must be false, because RabbitMQ no longer supports it`,
    );
  }

  /** Throws for extra arguments, unless they are `undefined`, as a forwarded optional one is. */
  private refuseExtra(args: readonly unknown[], count: number): void {
    if (args.slice(this.positional, count).every((value) => value === undefined)) return;
    throw new TypeError(
      `${this.call}() takes at most ${this.positional} positional arguments, but got ${count}`,
    );
  }

  private unknownKeyword(keyword: string, positionalCount: number): TypeError {
    const instead = FOREIGN_KEYWORDS.get(`${this.call} ${keyword}`);
    if (instead)
      return new TypeError(`${this.call}() got an unknown keyword '${keyword}'. ${instead}`);
    const next = this.names[positionalCount];
    const remedy = positionalCount > 0 ? MISTAKEN_FOR_KEYWORDS.get(next) : undefined;
    const advice = remedy ? ` A last plain object is always the keywords: ${remedy}.` : '';
    return new TypeError(unknownNameMessage(`${this.call}()`, keyword, this.names) + advice);
  }
}

/** Says that `owner` has no keyword `name`, and suggests similar ones or else lists all. */
export function unknownNameMessage(owner: string, name: string, valid: readonly string[]): string {
  const similar = similarNames(name.slice(0, 64), valid).map((candidate) => `'${candidate}'`);
  const hint =
    similar.length > 0
      ? `Did you mean ${similar.join(' or ')}?`
      : `It takes ${valid.length === 0 ? 'none' : valid.join(', ')}.`;
  return `${owner} got an unknown keyword '${name}'. ${hint}`;
}

/** Returns the names that `name` is a slip for, or else those that it shortens or extends. */
function similarNames(name: string, valid: readonly string[]): string[] {
  const wanted = snakeCase(name);
  const distances = valid.map((candidate) => editDistance(wanted, candidate));
  const least = Math.min(...distances, Math.floor(wanted.length / 4));
  const slips = valid.filter((_, index) => distances[index] === least);
  if (slips.length > 0 || wanted.length < 3) return slips;
  return valid.filter(
    (candidate) => `_${candidate}`.includes(`_${wanted}`) || wanted.startsWith(`${candidate}_`),
  );
}

/** Turns `frameMax` and `frame-max` into `frame_max`. */
export function snakeCase(name: string): string {
  return name
    .replace(/([a-z])([A-Z])/g, '$1_$2')
    .replaceAll('-', '_')
    .toLowerCase();
}

/** Counts the letters to insert, delete or replace, and the neighbours to swap. */
function editDistance(from: string, to: string): number {
  let before: number[] = [];
  let row = Array.from({ length: to.length + 1 }, (_, column) => column);
  for (let i = 0; i < from.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < to.length; j++) {
      const replace = (row[j] as number) + (from[i] === to[j] ? 0 : 1);
      const isSwap = i > 0 && j > 0 && from[i] === to[j - 1] && from[i - 1] === to[j];
      const swap = isSwap ? (before[j - 1] as number) + 1 : Infinity;
      next.push(Math.min(replace, swap, (row[j + 1] as number) + 1, (next[j] as number) + 1));
    }
    [before, row] = [row, next];
  }
  return row[to.length] as number;
}
