// The messages of the JSON rows, and what a service does with one. Every client uses these.
import { randomUUID } from 'node:crypto';
import type { Work } from './job.js';

export interface Order {
  id: number;
  placed: string;
  customer: { id: string; name: string; city: string };
  items: { sku: string; title: string; quantity: number; price: number; gift: boolean }[];
  note: string | null;
}

const NAMES = ['Ann Lee', 'Tom Baker', 'Priya Nair', 'José Núñez', 'Zoë Müller', '山田 太郎'];
const CITIES = ['Leeds', 'Austin', 'Pune', 'Perth', 'São Paulo', 'Kraków', 'Київ'];
const WORDS = 'oak desk lamp steel blue cotton shirt large mug set cable travel wool'.split(' ');
const RARE_WORDS = ['café', '12" pan', 'Größe', '20 €'];
const NOTES = [null, null, 'Leave it with a neighbour.\nRing twice.', 'Happy birthday! 🎂'];
const TENANTS = ['acme', 'globex', 'initech', 'umbrella', 'hooli'];

/** About this many bytes of different orders are made, and then used in turn. */
const TOTAL_SIZE = 512 * 1024;
/** About how many bytes an order takes without its items, and each item. */
const [BASE_SIZE, ITEM_SIZE] = [160, 92];

/** Returns orders of half to one and a half times `bodySize`, the same ones in every process. */
export function ordersOf({ bodySize }: Work): Order[] {
  let seed = 1;
  const below = (limit: number) => (seed = (seed * 48271) % 2147483647) % limit;
  const oneOf = <T>(list: T[]) => list[below(list.length)]!;
  const word = () => oneOf(below(25) === 0 ? RARE_WORDS : WORDS);
  const orders = Array.from({ length: Math.ceil(TOTAL_SIZE / bodySize) }, () => ({
    id: 1 + below(1e9),
    placed: new Date(1.7e12 + below(2e9)).toISOString(),
    customer: { id: `c-${below(200)}`, name: oneOf(NAMES), city: oneOf(CITIES) },
    items: Array.from({ length: (bodySize / 2 + below(bodySize) - BASE_SIZE) / ITEM_SIZE }, () => ({
      sku: `SKU-${below(1e6)}`,
      title: `${word()} ${word()} ${word()}`,
      quantity: 1 + below(5),
      price: below(20_000) / 100,
      gift: below(10) === 0,
    })),
    note: oneOf(NOTES),
  }));
  // A service's strings come from a parser or a database, and are not joined from parts.
  return JSON.parse(JSON.stringify(orders));
}

/** Returns a function that gives the next message: an order, a new id and two headers. */
export function orderSource(work: Work) {
  const orders = work.json ? ordersOf(work) : [];
  let sent = 0;
  return () => ({
    order: orders[sent++ % orders.length]!,
    id: randomUUID(),
    headers: { tenant: TENANTS[sent % TENANTS.length]!, version: 3 },
  });
}

/** Throws unless an order and its header have arrived. */
export function checkOrder(order: unknown, tenant: unknown) {
  if (!((order as Order).items.length > 0) || typeof tenant !== 'string') {
    throw new Error('An order arrived changed');
  }
}

/** Stands for a handler's I/O. */
export const nextTurn = () => new Promise((resolve) => setImmediate(resolve));

export const customerOf = (order: unknown) => (order as Order).customer.id;

export const BATCH_SIZE = 25;

export async function loadSchema() {
  const { z } = await import('zod');
  const [text, number] = [z.string(), z.number()];
  const item = z.object({
    sku: text,
    title: text,
    quantity: number,
    price: number,
    gift: z.boolean(),
  });
  return z.object({
    id: number,
    placed: text,
    customer: z.object({ id: text, name: text, city: text }),
    items: z.array(item),
    note: text.nullable(),
  });
}

type Ack = (multiple: boolean) => void;
type Handle = (order: unknown, tenant: unknown, ack: Ack) => unknown;

/**
 * Returns what a plain callback does with a parsed order, for the row's `feature`. It has none of
 * `Consumer`'s handling of failures. `step` is called once a message, after its ack.
 */
export async function handlerByHand({ feature }: Work): Promise<(step: () => void) => Handle> {
  const schema = feature === 'schema' ? await loadSchema() : null;
  return (step) => {
    const handle: Handle = async (order, tenant, ack) => {
      checkOrder(schema ? schema.parse(order) : order, tenant);
      await nextTurn();
      ack(false);
      step();
    };
    if (feature === 'order_by') return oneAtATimeByCustomer(handle);
    return feature === 'batch' ? inBatches(step) : handle;
  };
}

function oneAtATimeByCustomer(handle: Handle): Handle {
  const latest = new Map<string, unknown>();
  return async (order, tenant, ack) => {
    const key = customerOf(order);
    const run = () => handle(order, tenant, ack);
    const earlier = latest.get(key) as Promise<unknown> | undefined;
    const running = earlier ? earlier.then(run) : run();
    latest.set(key, running);
    await running;
    if (latest.get(key) === running) latest.delete(key);
  };
}

function inBatches(step: () => void): Handle {
  let batch: [unknown, unknown][] = [];
  return async (order, tenant, ack) => {
    if (batch.push([order, tenant]) < BATCH_SIZE) return;
    const full = batch;
    batch = [];
    for (const [one, itsTenant] of full) checkOrder(one, itsTenant);
    await nextTurn();
    ack(true);
    full.forEach(step);
  };
}
