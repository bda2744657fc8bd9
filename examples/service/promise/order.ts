// Orders from the service: order.ts [item] [quantity]
import { setTimeout as sleep } from 'node:timers/promises';

const [item = 'tea', quantity = '1'] = process.argv.slice(2);
const origin = `http://127.0.0.1:${process.env.PORT ?? 8080}`;

// The service listens before its consumer has started. Like a load balancer, wait until it is ready.
let health = await fetch(`${origin}/healthz`);
for (let tries = 0; !health.ok && tries < 100; tries++) {
  await sleep(300);
  health = await fetch(`${origin}/healthz`);
}
console.log(`Health: ${health.status} ${await health.text()}`);

const body = JSON.stringify({ item, quantity: Number(quantity) });
const order = await fetch(`${origin}/orders`, { method: 'POST', body });
console.log(`Order: ${order.status} ${await order.text()}`.trim());
