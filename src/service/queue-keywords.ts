/** The keywords with which `Consumer` and `RpcServer` describe their queue, and their checks. */
import { nullable, text, wrongType } from '../base/checks.js';
import { isPlainObject, Signature, type Bound } from '../base/keywords.js';
import { BINDING_RULES, checkArguments, CONSUME_RULES } from '../client/argument-rules.js';
import type { QueueBindKeywords, QueueDeclareKeywords } from '../client/channel-keywords.js';
import { no, table, yes } from '../client/signatures.js';
import type { FieldTable } from '../codec/table.js';

/** How a service's queue is declared: `queue_declare`'s keywords. */
export interface DeclareKeywords extends Omit<QueueDeclareKeywords, 'queue' | 'durable'> {
  /** Whether it survives a broker restart. Default `true`. */
  durable?: boolean;
}

/** A binding of a service's queue. */
export interface BindingKeywords extends Omit<QueueBindKeywords, 'queue'> {
  /** Declares the exchange too, durable. Without it, the exchange is another service's to declare. */
  exchange_type?: string | null;
}

/** The keywords that `Consumer.start` and `RpcServer.start` share. */
export interface QueueKeywords {
  /**
   * Declares the queue so, and fails if it exists and differs. `false` never declares. By default, a
   * queue that exists is used as it is, and a missing one is declared durable.
   */
  declare?: DeclareKeywords | boolean | null;
  /** Binds the queue, again after each loss. */
  bindings?: readonly BindingKeywords[] | null;
  /**
   * Resolves at once, and then waits for the broker, and for an exchange or a queue that another
   * service declares. What cannot heal rejects `serve_forever()`. Default `false`.
   */
  background?: boolean;
}

const DECLARE_CHECKS = {
  passive: no,
  durable: yes,
  exclusive: no,
  auto_delete: no,
  arguments: table,
};
const DECLARE = new Signature('declare', DECLARE_CHECKS);
const BINDING_CHECKS = {
  exchange: text,
  routing_key: nullable(text),
  arguments: table,
  exchange_type: nullable(text),
};
const BINDING = new Signature('bindings', BINDING_CHECKS);

export type Declaration = Bound<typeof DECLARE_CHECKS>;
export type Binding = Bound<typeof BINDING_CHECKS>;

function declare(value: unknown, name: string): Declaration | false {
  if (value === false) return false;
  if (value !== true && !isPlainObject(value)) {
    throw wrongType(name, 'a plain object or a boolean', value);
  }
  const given = DECLARE.bind([value === true ? {} : value]);
  const isTemporary = !given.durable || given.exclusive || given.auto_delete;
  if (given.passive) {
    if (!isTemporary && given.arguments === null) return false;
    throw new TypeError(`'${name}' is passive, so its other keywords would have no effect`);
  }
  const type = typeOf(given);
  if (isTemporary && (type === 'quorum' || type === 'stream')) {
    throw new TypeError(`A ${type} queue must be durable, and neither exclusive nor auto-delete`);
  }
  return given;
}

/** Returns the queue type that a declaration names. Without one, the virtual host's default applies. */
export const typeOf = (declaration: Declaration): unknown =>
  declaration.arguments?.['x-queue-type'];

export function queueName(value: unknown, name: string): string {
  if (text(value, name) === '') throw new TypeError(`'${name}' must be a queue's name, not ''`);
  return value as string;
}

/** Refuses an offset for a queue that is declared as another type than a stream. */
export function checkOffset(declaration: QueueOptions['declare'], given: FieldTable | null): void {
  const type = declaration ? typeOf(declaration) : undefined;
  if (typeof type === 'string' && type !== 'stream' && given?.['x-stream-offset'] !== undefined) {
    throw new TypeError(`'x-stream-offset' is for a stream, and 'declare' makes a ${type} queue`);
  }
}

function bindings(value: unknown, name: string): Binding[] {
  if (value === undefined || value === null) return [];
  if (!Array.isArray(value)) throw wrongType(name, 'an array', value);
  const types = new Map<string, string>();
  return Array.from(value, (one: unknown, index) => {
    if (!isPlainObject(one)) throw wrongType(`${name}[${index}]`, 'a plain object', one);
    const binding = BINDING.bind([one]);
    const { exchange, exchange_type: type } = binding;
    if (exchange === '') {
      throw new TypeError(`'${name}' cannot name the default exchange, which reaches every queue`);
    }
    checkArguments(binding.arguments, BINDING_RULES);
    if (type === null) return binding;
    if ((types.get(exchange) ?? type) !== type) {
      throw new TypeError(`'${name}' gives exchange '${exchange}' two types`);
    }
    types.set(exchange, type);
    return binding;
  });
}

export const QUEUE_CHECKS = { declare: nullable(declare), bindings, background: no };

/** A service's queue, as its checked keywords describe it. */
export interface QueueOptions extends Bound<typeof QUEUE_CHECKS> {
  readonly queue: string;
}

/** The arguments that RabbitMQ reads in `queue.declare` alone, and ignores in `basic.consume`. */
const QUEUE_ARGUMENT =
  /^x-((queue|dead-letter|max|quorum|delayed-retry|initial-cluster|stream-max|stream-filter-size)-.+|message-ttl|expires|overflow|delivery-limit|single-active-consumer)$/;

/** Checks the arguments of a service's `basic_consume`. */
export function consumeArguments(value: unknown, name: string): FieldTable | null {
  const given = table(value, name);
  checkArguments(given, CONSUME_RULES);
  const misplaced = Object.keys(given ?? {}).find((key) => QUEUE_ARGUMENT.test(key));
  if (misplaced === undefined) return given;
  throw new TypeError(
    `'${misplaced}' is a queue's argument, and has no effect in '${name}', which are the ` +
      `consumer's. Write declare: { arguments: { '${misplaced}': ... } }`,
  );
}
