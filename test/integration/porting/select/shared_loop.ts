import * as pika from 'pika-ts';

const loop = new pika.adapters.IOLoop();
const reasons: string[] = [];

function connect() {
  const connection = new pika.SelectConnection(
    new pika.URLParameters(process.env.AMQP_URL!),
    connected,
    { custom_ioloop: loop },
  );
  connection.add_on_close_callback(ended);
}

function connected(connection: pika.SelectConnection) {
  if (reasons.length > 0) connection.close();
  else console.log('<cut>');
}

function ended(connection: pika.SelectConnection, reason: Error) {
  reasons.push(reason.name);
  if (reasons.length === 1) {
    connection.ioloop.call_later(0.01, connect);
    connection.ioloop.call_later(0, console.log).cancel();
  } else connection.ioloop.stop();
}

connect();
await loop.start();
console.log(...reasons);
console.log('done');
