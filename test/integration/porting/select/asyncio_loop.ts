import * as pika from 'pika-ts';

const loop = new pika.adapters.IOLoop();

function report() {
  console.log(loop.is_running() ? 'running' : 'stopped');
}

function connected(connection: pika.connection.Connection) {
  loop.call_soon(console.log, 'soon', 1);
  loop.call_soon(console.log, 'cancelled').cancel();
  loop.call_soon_threadsafe(console.log, 'soon', 2);
  loop.call_soon(() => connection.close());
  report();
}

new pika.SelectConnection(new pika.URLParameters(process.env.AMQP_URL!), connected, {
  on_close_callback: () => loop.stop(),
  custom_ioloop: loop,
});
report();
await loop.start();
report();
console.log('done');
