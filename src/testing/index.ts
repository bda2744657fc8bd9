/**
 * A real RabbitMQ for integration tests, and the faults to put it through.
 *
 * @module pika-ts/testing
 */
export { attachRabbitMQ, startRabbitMQ } from './broker/start.js';
export type { BrokerTLSOptions, RabbitMQOptions } from './broker/options.js';
export type { RabbitMQ } from './broker/rabbitmq.js';
export type { Permissions } from './broker/admin.js';
export type { Endpoint, VirtualHost } from './broker/endpoint.js';
export type { IdleWaitKeywords, QueueWaitKeywords, TakenMessage } from './broker/queue-waits.js';
export { startFaultProxy, type FaultProxy } from './fault-proxy/fault-proxy.js';
