import * as pika from 'pika-ts';

function name_of(frame: pika.frame.Method<pika.spec.Queue.DeclareOk>) {
  return frame.method.queue;
}

class Client {
  response: Buffer | null = null;

  on_dead(ch: pika.AsyncChannel, method: unknown, properties: pika.BasicProperties, body: Buffer) {
    const tries = Number(properties.headers?.['tries'] ?? 0) + 1;
    console.log('try', tries, properties.headers?.['x-death']?.[0]?.reason);
    this.response = body;
  }

  async call(text: string) {
    this.response = null as Buffer | null;
    const properties = new pika.BasicProperties({ headers: { tries: 1 }, expiration: '0' });
    await channel.basic_publish('', waiting, text, properties);
    while (this.response === null) await connection.process_data_events({ time_limit: null });
    return this.response.toString();
  }
}

const parameters: pika.connection.Parameters = new pika.connection.URLParameters(
  process.env.AMQP_URL!,
);
console.log(parameters instanceof pika.connection.Parameters ? 'parameters' : 'other');
const connection = await pika.connect(parameters);
const channel = await connection.channel();
const dead = name_of(await channel.queue_declare('', { exclusive: true }));
const route = { 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': dead };
const waiting = name_of(await channel.queue_declare('', { exclusive: true, arguments: route }));
const client = new Client();
await channel.basic_consume(dead, client.on_dead.bind(client), { auto_ack: true });
console.log(await client.call('hello'));

const counts: number[] = [];
connection.call_later(0, (...args: unknown[]) => counts.push(args.length));
connection.add_callback_threadsafe((...args: unknown[]) => counts.push(args.length));
while (counts.length < 2) await connection.process_data_events({ time_limit: null });
console.log('arguments', ...counts);
await connection.close();
console.log('done');
