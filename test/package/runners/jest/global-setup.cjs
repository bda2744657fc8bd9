const { startRabbitMQ } = require('pika-ts/testing');

module.exports = async () => {
  globalThis.broker = await startRabbitMQ();
  process.env.RABBITMQ_HANDLE = globalThis.broker.handle;
};
