import { readFileSync } from 'node:fs';
import type { TestProject } from 'vitest/node';
import { attachRabbitMQ } from 'pika-ts/testing';
import { startSharedBroker, type BrokerDescription } from './shared-broker.js';

/** Starts the shared broker, unless PIKA_TEST_BROKER names the file of one from `npm run broker`. */
export default async function setup(project: TestProject) {
  const file = process.env.PIKA_TEST_BROKER;
  const { description, stop } = file ? await readRunning(file) : await startSharedBroker();
  const { version, runtime } = await attachRabbitMQ(description.handle);
  console.log(`Testing against RabbitMQ ${version} (${runtime})`);
  project.provide('broker', description);
  // The example suite finds its broker here.
  process.env.RABBITMQ_HANDLE = description.handle;
  return stop;
}

async function readRunning(file: string) {
  try {
    const description = JSON.parse(readFileSync(file, 'utf8')) as BrokerDescription;
    await attachRabbitMQ(description.handle);
    return { description, stop: undefined };
  } catch (cause) {
    throw new Error(
      `No broker runs behind ${file}: use \`npm run broker\`, or unset PIKA_TEST_BROKER`,
      { cause },
    );
  }
}
