const pika = require('pika-ts');
const testing = require('pika-ts/testing');
const { register } = require('../checks.cjs');
const { timers } = require('./timers.cjs');

register({ test, timers, pika, testing });

test('startRabbitMQ() loads testcontainers inside the sandbox', async () => {
  const getContainerRuntimeClient = () => Promise.reject(new Error('no engine here'));
  jest.doMock('testcontainers', () => ({ getContainerRuntimeClient }), { virtual: true });
  await expect(testing.startRabbitMQ({ runtime: 'container' })).rejects.toMatchObject({
    cause: { message: 'no engine here' },
  });
});
