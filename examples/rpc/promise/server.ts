// Answers requests for Fibonacci numbers, with reply_to and correlation_id written by hand.
import * as pika from 'pika-ts';

const connection = await pika.connect(process.env.AMQP_URL ?? 'amqp://localhost');
const channel = await connection.channel();

await channel.queue_declare({ queue: 'rpc_queue', durable: true });

function fib(n: number): number {
  if (n === 0) return 0;
  else if (n === 1) return 1;
  else return fib(n - 1) + fib(n - 2);
}

const on_request: pika.MessageCallback<pika.AsyncChannel> = async (ch, method, props, body) => {
  const n = Number(String(body));
  console.log(`Computing fib(${n})`);
  const response = fib(n);
  await ch.basic_publish({
    exchange: '',
    routing_key: props.reply_to ?? '',
    properties: new pika.BasicProperties({ correlation_id: props.correlation_id }),
    body: String(response),
  });
  // After the reply, so that a crash in between repeats the request and does not lose it.
  ch.basic_ack({ delivery_tag: method.delivery_tag });
};

await channel.basic_qos({ prefetch_count: 1 });
await channel.basic_consume({ queue: 'rpc_queue', on_message_callback: on_request });

console.log('Waiting for requests. Press Ctrl+C to stop.');
await channel.start_consuming();
