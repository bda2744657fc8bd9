// Asks real pika for its public names. Each must exist here, or have a reason below.
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import * as signatures from '../../../src/client/signatures.js';
import * as pika from 'pika-ts';
import { runPython } from '../../support/python.js';

/** Patterns over `owner.name`, by reason. */
const NOT_PORTED: Record<string, RegExp> = {
  'SelectConnection takes the place of the other callback adapters':
    /^(pika|adapters)\.((Base|Asyncio)Connection|(base|asyncio)_connection|connection)$|^blocking_connection\.select_connection$/,
  'A list of parameters takes the place of the connection workflow':
    /^\w+\.(AMQPConnectionWorkflow|connection_workflow|utils|create_connection)$/,
  'Node has its own ways to watch a socket':
    /^IOLoop\.(READ|WRITE|ERROR|\w+_handler|\w+_poller|poll|process_timeouts)$/,
  'RabbitMQ never asks a client to pause': /^SelectChannel\.add_on_flow_callback$/,
  "Only pika's own code needs these": /^Select(Connection|Channel)\.([A-Z_]+|open)$/,
  "pika's own plumbing, or a name that one of its modules only imports":
    /^\w+\.(amqp_object|callback|compat|data|diagnostic_utils|heartbeat|tcp_socket_opts|validators|as_bytes|byte|str_or_bytes)$|^(frame|blocking_connection|spec)\.(exceptions|spec|ExchangeType|DeliveryMode)$/,
  'Encoding is done by the functions of pika-ts/codec':
    /^\w+\.(encode|decode|marshal|decode_frame|has_content|methods|props|get_body|get_properties|CLASS|FLAG_\w+)$|^Method\.(INDEX|NAME)$/,
  'It is a type here, the union of the frame classes': /^frame\.Frame$/,
};

const OWNERS: Record<string, object[]> = {
  ...Object.fromEntries(
    Object.entries(pika.spec).map(([name, value]) => [name, [value as object]]),
  ),
  pika: [pika],
  adapters: [pika.adapters],
  blocking_connection: [pika.adapters.blocking_connection],
  credentials: [pika.credentials],
  exceptions: [pika.exceptions],
  frame: [pika.frame],
  spec: [pika.spec],
  ExchangeType: [pika.exchange_type.ExchangeType],
  BlockingConnection: [pika.BlockingConnection.prototype],
  // `connection` is set by the constructor.
  BlockingChannel: [pika.BlockingChannel.prototype, { connection: null }],
  // `ioloop` is set by the constructor.
  SelectConnection: [pika.SelectConnection.prototype, { ioloop: null }],
  SelectChannel: [pika.channel.Channel.prototype],
  IOLoop: [new pika.adapters.IOLoop()],
  ReturnedMessage: [
    new pika.ReturnedMessage(
      new pika.spec.Basic.Return(),
      new pika.BasicProperties(),
      Buffer.alloc(0),
    ),
  ],
  ConnectionParameters: [pika.ConnectionParameters, new pika.ConnectionParameters()],
  URLParameters: [pika.URLParameters, new pika.URLParameters('amqp://')],
  SSLOptions: [new pika.SSLOptions()],
  PlainCredentials: [new pika.PlainCredentials('', '')],
  ExternalCredentials: [new pika.ExternalCredentials()],
  BasicProperties: [pika.BasicProperties, new pika.BasicProperties()],
  Method: [new pika.frame.Method(1, new pika.spec.Basic.Ack())],
  Deliver: [new pika.spec.Basic.Deliver()],
};

let answer: Promise<string> | undefined;

async function askPika() {
  answer ??= runPython([fileURLToPath(new URL('pika-names.py', import.meta.url))]).succeeded();
  return JSON.parse(await answer) as {
    names: Record<string, string[]>;
    parents: Record<string, string>;
    parameters: Record<string, string[]>;
  };
}

test("each of pika's public names exists, or is listed as not ported", async () => {
  const { names } = await askPika();
  const missing = Object.entries(names).flatMap(([owner, all]) =>
    all
      .filter((name) => !OWNERS[owner]!.some((ours) => name in ours))
      .map((name) => `${owner}.${name}`),
  );
  const excuses = Object.values(NOT_PORTED);
  expect(missing.filter((name) => !excuses.some((excuse) => excuse.test(name)))).toEqual([]);
  expect(excuses.filter((excuse) => !missing.some((name) => excuse.test(name)))).toEqual([]);
});

test('the promise API has the same methods', async () => {
  const { names } = await askPika();
  expect(
    names.BlockingConnection!.filter((name) => !(name in pika.AsyncConnection.prototype)),
  ).toEqual([]);
  expect(names.BlockingChannel!.filter((name) => !(name in pika.AsyncChannel.prototype))).toEqual([
    'connection',
  ]);
});

test("each exception has pika's parent", async () => {
  const { parents } = await askPika();
  const ours = Object.keys(parents).map((name) => {
    const parent = Object.getPrototypeOf(pika.exceptions[name as 'AMQPError']);
    return [name, parent === Error ? 'Exception' : parent.name];
  });
  expect(Object.fromEntries(ours)).toEqual(parents);
});

test("each channel method takes pika's parameters, in pika's order", async () => {
  const { parameters } = await askPika();
  const declared = signatures as Record<string, any>;
  for (const [method, names] of Object.entries(parameters)) {
    if (names.length === 0) continue;
    const key =
      method === 'close' ? 'CHANNEL_CLOSE' : method.replace(/_on_\w+_/, '_').toUpperCase();
    const signature = declared[key].blocking ?? declared[key];
    expect(signature.names.slice(0, names.length), method).toEqual(names);
  }
});
