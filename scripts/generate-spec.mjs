// Writes src/codec/generated/ from the spec XML. With --check, only reports whether it has drifted.
import { readFileSync, writeFileSync } from 'node:fs';
import process from 'node:process';
import { URL } from 'node:url';

const xml = readFileSync(new URL('spec/amqp0-9-1.stripped.extended.xml', import.meta.url), 'utf8');

/** RabbitMQ's methods that the XML lacks, by class, in the XML's own notation. */
const EXTRA_METHODS = {
  connection: `
    <method name="blocked" index="60"><field name="reason" type="shortstr"/></method>
    <method name="unblocked" index="61"></method>
    <method name="update-secret" index="70"><response name="update-secret-ok"/>
      <field name="new-secret" type="longstr"/><field name="reason" type="shortstr"/></method>
    <method name="update-secret-ok" index="71"></method>`,
};
const EXTRA_CLASSES = `
  <class name="access" index="30">
    <method name="request" index="10"><response name="request-ok"/>
      <field name="realm" type="shortstr"/><field name="exclusive" type="bit"/>
      <field name="passive" type="bit"/><field name="active" type="bit"/>
      <field name="write" type="bit"/><field name="read" type="bit"/></method>
    <method name="request-ok" index="11"><field name="ticket" type="short"/></method>
  </class>`;

/** Constants that pika has and the XML lacks: name, value, doc. */
const EXTRA_CONSTANTS = [
  ['NO_ROUTE', 312, 'Reply code: a `mandatory` message reached no queue.'],
  ['PORT', 5672, 'The port of AMQP without TLS.'],
  ['PROTOCOL_VERSION', '[0, 9, 1] as const', 'The protocol version: major, minor, revision.'],
  ['FRAME_HEADER_SIZE', 7, "The bytes before a frame's payload."],
  ['FRAME_END_SIZE', 1, "The bytes after a frame's payload."],
  ['FRAME_MAX_SIZE', 131072, 'The `frame_max` that RabbitMQ offers by default.'],
  ['TRANSIENT_DELIVERY_MODE', 1, 'The `delivery_mode` of a message that a restart may lose.'],
  ['PERSISTENT_DELIVERY_MODE', 2, 'The `delivery_mode` of a message that is kept on disk.'],
];

/** pika's field names, where they differ. Any other `reserved-1` is `ticket`. */
const FIELD_NAMES = {
  'no-wait': 'nowait',
  global: 'global_qos',
  'reserved-1': 'ticket',
  'Connection.Open reserved-1': 'capabilities',
  'Connection.Open reserved-2': 'insist',
  'Connection.OpenOk reserved-1': 'known_hosts',
  'Channel.Open reserved-1': 'out_of_band',
  'Channel.OpenOk reserved-1': 'channel_id',
  'Basic.GetEmpty reserved-1': 'cluster_id',
};

/** pika's defaults, where they are not the zero of the field's type. `null` is Python's None. */
const DEFAULTS = {
  'Connection.Start': { version_minor: 9, mechanisms: 'PLAIN', locales: 'en_US' },
  'Connection.StartOk': { mechanism: 'PLAIN', response: null, locale: 'en_US' },
  'Connection.Secure': { challenge: null },
  'Connection.SecureOk': { response: null },
  'Connection.Open': { virtual_host: '/' },
  'Connection.Close': { reply_code: null, class_id: null, method_id: null },
  'Connection.UpdateSecret': { new_secret: null, reason: null },
  'Channel.Flow': { active: null },
  'Channel.FlowOk': { active: null },
  'Channel.Close': { reply_code: null, class_id: null, method_id: null },
  'Access.Request': { realm: '/data', passive: true, active: true, write: true, read: true },
  'Access.RequestOk': { ticket: 1 },
  'Exchange.Declare': { exchange: null, type: 'direct' },
  'Exchange.Delete': { exchange: null },
  'Exchange.Bind': { destination: null, source: null },
  'Exchange.Unbind': { destination: null, source: null },
  'Queue.DeclareOk': { queue: null, message_count: null, consumer_count: null },
  'Queue.Bind': { exchange: null },
  'Queue.Unbind': { exchange: null },
  'Queue.PurgeOk': { message_count: null },
  'Queue.DeleteOk': { message_count: null },
  'Basic.ConsumeOk': { consumer_tag: null },
  'Basic.Cancel': { consumer_tag: null },
  'Basic.CancelOk': { consumer_tag: null },
  'Basic.Return': { reply_code: null, exchange: null, routing_key: null },
  'Basic.Deliver': { consumer_tag: null, delivery_tag: null, exchange: null, routing_key: null },
  'Basic.GetOk': { delivery_tag: null, exchange: null, routing_key: null, message_count: null },
  'Basic.Reject': { delivery_tag: null, requeue: true },
  'Basic.Nack': { requeue: true },
};

const FIELD_DOCS = {
  active: 'Whether content may flow. In `Access.Request`, obsolete.',
  arguments: 'Optional settings, such as the `x-` arguments.',
  auto_delete: 'Whether the broker deletes it once its last consumer or binding is gone.',
  challenge: "The login mechanism's challenge.",
  channel_max: 'The highest channel number; 0 means no limit.',
  class_id: 'The class of the method that caused the close, or 0.',
  client_properties: "The client's name, version and capabilities.",
  consumer_count: 'How many consumers the queue has.',
  consumer_tag: "The consumer's name on its channel.",
  delivery_tag: 'The number of the delivery, or of the confirmed publish, on its channel.',
  destination: 'The exchange that receives the messages.',
  durable: 'Whether it survives a restart of the broker.',
  exchange: "The exchange's name; empty for the default exchange.",
  exclusive: 'Whether others are denied the queue.',
  frame_max: 'The largest frame, in bytes; 0 means no limit.',
  global_qos: 'Whether the limit is shared by the channel, not per consumer.',
  heartbeat: 'The heartbeat timeout in seconds; 0 turns heartbeats off.',
  if_empty: 'Whether to refuse if the queue has messages.',
  if_unused: 'Whether to refuse if it has consumers or bindings.',
  immediate: 'RabbitMQ closes the connection if this is set.',
  internal: 'Whether only other exchanges may publish to it.',
  locale: 'The chosen locale.',
  locales: 'The offered locales, separated by spaces.',
  mandatory: 'Whether the broker returns the message if no queue takes it.',
  mechanism: 'The chosen login mechanism.',
  mechanisms: 'The offered login mechanisms, separated by spaces.',
  message_count: 'How many messages are ready in the queue, or were removed from it.',
  method_id: 'The method that caused the close, or 0.',
  multiple: 'Whether all earlier tags are covered too.',
  new_secret: 'The replacement password or token.',
  no_ack: 'Whether messages count as acknowledged once they are sent.',
  no_local: 'Ignored by RabbitMQ.',
  nowait: 'Whether the peer sends no reply.',
  passive: 'Whether only to check that it exists.',
  prefetch_count: 'How many deliveries may be unacknowledged; 0 means no limit.',
  prefetch_size: 'RabbitMQ closes the connection unless this is 0.',
  queue: "The queue's name.",
  reason: 'Why, in words.',
  redelivered: 'Whether the message may have been delivered before.',
  reply_code: 'The AMQP reply code.',
  reply_text: 'The reason, in words.',
  requeue: 'Whether messages go back to their queue.',
  response: "The login mechanism's response.",
  routing_key: 'The routing key.',
  server_properties: "The broker's name, version and capabilities.",
  source: 'The exchange that the messages come from.',
  type: 'The exchange type.',
  version_major: "The protocol's major version.",
  version_minor: "The protocol's minor version.",
  virtual_host: 'The virtual host.',
};

/** For each wire type: its TypeScript type and its zero. */
const WIRE_TYPES = {
  bit: ['boolean', false],
  octet: ['number', 0],
  short: ['number', 0],
  long: ['number', 0],
  longlong: ['number', 0],
  shortstr: ['string', ''],
  longstr: ['string | Uint8Array', ''],
  table: ['FieldTable | null', null],
};

/** The elements called `tag`, as their attributes plus `body`. No element nests in its own kind. */
function elements(source, tag) {
  const pattern = new RegExp(`<${tag}\\s([^>]*?)(?:/>|>([^]*?)</${tag}>)`, 'g');
  return [...source.matchAll(pattern)].map(([, attributes, body = '']) => ({
    ...Object.fromEntries([...attributes.matchAll(/([\w-]+)="([^"]*)"/g)].map((m) => m.slice(1))),
    body,
  }));
}

const pascal = (name) => name.replace(/(?:^|-)(\w)/g, (_, letter) => letter.toUpperCase());
const snake = (name) => name.replaceAll('-', '_');
const literal = (value) => (typeof value === 'string' ? `'${value}'` : String(value));
const domains = Object.fromEntries(elements(xml, 'domain').map(({ name, type }) => [name, type]));

function describeField(methodName, field) {
  const name =
    FIELD_NAMES[`${methodName} ${field.name}`] ?? FIELD_NAMES[field.name] ?? snake(field.name);
  const wire = field.type ?? domains[field.domain];
  const [wireType, zero] = WIRE_TYPES[wire];
  // Only the broker sends server_properties, and a decoded table is never null.
  const type = name === 'server_properties' ? 'FieldTable' : wireType;
  const fallback = { [name]: zero, ...DEFAULTS[methodName] }[name];
  return {
    name,
    wire,
    type,
    parameter: name === 'arguments' ? 'arguments_' : name,
    fallback: fallback === null && !type.endsWith('null') ? 'UNSET' : literal(fallback),
    doc: FIELD_DOCS[name] ?? 'Obsolete; the broker ignores it.',
  };
}

function describeMethod(amqpClass, method) {
  const name = `${pascal(amqpClass.name)}.${pascal(method.name)}`;
  return {
    name,
    shortName: pascal(method.name),
    specName: `${amqpClass.name}.${method.name}`,
    index: `0x${((amqpClass.index << 16) | method.index).toString(16).padStart(8, '0')}`,
    // The XML leaves out that basic.recover has a reply.
    synchronous: method.body.includes('<response') || name === 'Basic.Recover',
    content: method.content === '1',
    fields: elements(method.body, 'field').map((field) => describeField(name, field)),
  };
}

const classes = elements(xml + EXTRA_CLASSES, 'class').map((amqpClass) => ({
  name: pascal(amqpClass.name),
  index: amqpClass.index,
  methods: elements(amqpClass.body + (EXTRA_METHODS[amqpClass.name] ?? ''), 'method').map(
    (method) => describeMethod(amqpClass, method),
  ),
}));

function constantDoc({ name, class: severity }) {
  if (severity === 'soft-error') return `Reply code \`${name}\`, which concerns one channel.`;
  if (severity === 'hard-error') return `Reply code \`${name}\`, which closes the connection.`;
  const docs = {
    'frame-min-size': "The specification's lowest `frame_max`. RabbitMQ 4.1 and later want 8192.",
    'frame-end': 'The last octet of every frame.',
    'reply-success': 'Reply code of a normal close.',
  };
  return docs[name] ?? `The type octet of a ${name.replace('frame-', '')} frame.`;
}

function printConstants() {
  const constants = elements(xml, 'constant').map((constant) => [
    snake(constant.name).toUpperCase(),
    constant.value,
    constantDoc(constant),
  ]);
  return [...constants, ...EXTRA_CONSTANTS].flatMap(([name, value, doc]) => [
    `/** ${doc} */`,
    `export const ${name} = ${value};`,
  ]);
}

function printConstructor(fields) {
  if (fields.length === 0) return [];
  return [
    '',
    '    constructor(',
    ...fields.map((f) => `      ${f.parameter}: ${f.type} = ${f.fallback},`),
    '    ) {',
    '      super();',
    ...fields.map((f) => `      this.${f.name} = ${f.parameter};`),
    '    }',
  ];
}

function printMethod({ name, shortName, specName, index, synchronous, content, fields }) {
  return [
    `  /** The \`${specName}\` method.${content ? ' A message follows it.' : ''} */`,
    `  export class ${shortName} extends AMQPMethod {`,
    "    /** The method's name. */",
    `    static readonly NAME = '${name}';`,
    '    /** The class number in the high 16 bits, the method number in the low. */',
    `    static readonly INDEX = ${index};`,
    ...fields.flatMap((f) => [`    /** ${f.doc} */`, `    declare ${f.name}: ${f.type};`]),
    ...printConstructor(fields),
    '',
    `    override get NAME(): '${name}' { return '${name}'; }`,
    `    override get INDEX(): ${index} { return ${index}; }`,
    `    override get synchronous(): boolean { return ${synchronous}; }`,
    '  }',
  ];
}

function printMethods() {
  return [
    "import type { FieldTable } from '../field-value.js';",
    "import { AMQPMethod } from '../method.js';",
    '',
    "/** pika's None for a field that has no default. Encoding refuses it, and decoding never returns it. */",
    'const UNSET = null as never;',
    ...classes.flatMap(({ name, index, methods }) => [
      '',
      `/** The methods of AMQP's \`${name.toLowerCase()}\` class. */`,
      '// prettier-ignore',
      `export namespace ${name} {`,
      "  /** The class's name. */",
      `  export const NAME = '${name}';`,
      "  /** The class's number. */",
      `  export const INDEX = ${index};`,
      ...methods.flatMap((method) => ['', ...printMethod(method)]),
      '}',
    ]),
  ];
}

function printLayouts() {
  return [
    "import type { MethodLayout } from '../method.js';",
    "import * as methods from './methods.js';",
    '',
    '/** The fields of every method, in wire order. */',
    '// prettier-ignore',
    'export const METHOD_LAYOUTS: readonly MethodLayout[] = [',
    ...classes
      .flatMap(({ methods }) => methods)
      .map(({ name, content, fields }) => {
        const list = fields.map((f) => `['${f.name}', '${f.wire}']`).join(', ');
        return `  { type: methods.${name}, hasContent: ${content}, fields: [${list}] },`;
      }),
    '];',
  ];
}

const BANNER = [
  '// Generated by scripts/generate-spec.mjs. Do not edit.',
  '// From the AMQP 0-9-1 specification, (c) 2009 AMQP Working Group and 2010-2013 VMware, Inc. (BSD).',
  '',
];

const files = { constants: printConstants(), methods: printMethods(), layouts: printLayouts() };
for (const [name, lines] of Object.entries(files)) {
  const path = `src/codec/generated/${name}.ts`;
  const file = new URL(`../${path}`, import.meta.url);
  const text = [...BANNER, ...lines, ''].join('\n');
  if (!process.argv.includes('--check')) {
    writeFileSync(file, text);
  } else if (readFileSync(file, 'utf8') !== text) {
    process.stderr.write(`${path} is out of date. Run: node scripts/generate-spec.mjs\n`);
    process.exitCode = 1;
  }
}
