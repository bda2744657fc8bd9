/** The spellings of pika 0.x. Its TLS keywords need converting: see `parameters/python-tls.ts`. */
import { defineProperty } from './inspect.js';

/** How pika 0.x spelled one call. */
interface OldSpelling {
  /** Its old name. */
  readonly method?: string;
  /** Old keyword to current keyword. */
  readonly keywords?: Readonly<Record<string, string>>;
  /** A last parameter that RabbitMQ has dropped, and that is accepted only if it is `false`. */
  readonly droppedFlag?: string;
}

/** By the call's current name. */
export const OLD_SPELLINGS = new Map<string, OldSpelling>([
  ['basic_consume', { keywords: { no_ack: 'auto_ack', consumer_callback: 'on_message_callback' } }],
  ['basic_get', { keywords: { no_ack: 'auto_ack' } }],
  ['basic_publish', { method: 'publish', droppedFlag: 'immediate' }],
  ['basic_qos', { keywords: { all_channels: 'global_qos' } }],
  [
    'call_later',
    { method: 'add_timeout', keywords: { deadline: 'delay', callback_method: 'callback' } },
  ],
  ['consume', { keywords: { no_ack: 'auto_ack' } }],
  ['exchange_declare', { keywords: { type: 'exchange_type' } }],
  ['ConnectionParameters', { keywords: { heartbeat_interval: 'heartbeat' } }],
]);

/** Gives the methods of a class their old names too. */
export function defineOldMethods(prototype: object): void {
  for (const [name, { method }] of OLD_SPELLINGS) {
    if (method === undefined || !Object.hasOwn(prototype, name)) continue;
    defineProperty(prototype, method, {
      writable: true,
      value(this: Record<string, (...args: unknown[]) => unknown>, ...args: unknown[]): unknown {
        return this[name]?.(...args);
      },
    });
  }
}
