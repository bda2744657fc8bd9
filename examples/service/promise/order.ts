// Orders from the service: order.ts [item] [quantity]
const [item = 'tea', quantity = '1'] = process.argv.slice(2);
const origin = `http://127.0.0.1:${process.env.PORT ?? 8080}`;

const health = await fetch(`${origin}/healthz`);
console.log(`Health: ${health.status} ${await health.text()}`);

const body = JSON.stringify({ item, quantity: Number(quantity) });
const order = await fetch(`${origin}/orders`, { method: 'POST', body });
console.log(`Order: ${order.status} ${await order.text()}`.trim());

export {};
