// What the oldest, the current and the next compiler say about right and wrong calls.
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'vitest';
import { runCommand } from '../support/child.js';
import { ROOT, RUNTIMES } from './support/places.js';
import { emptyFolder, project } from './support/project.js';

const CALLBACK = '(ch, method) => ch.basic_ack(method.delivery_tag)';

/** Each call with all of its positional arguments. */
const CALLS = [
  ['channel.exchange_declare', "'x'", "'topic'", 'false', 'true', 'false', 'false', '{ a: 1 }'],
  ['channel.exchange_delete', "'x'", 'true'],
  ['channel.exchange_bind', "'to'", "'from'", "'key'", '{ a: 1 }'],
  ['channel.exchange_unbind', "'to'", "'from'", "'key'", '{ a: 1 }'],
  ['channel.queue_declare', "'q'", 'false', 'true', 'false', 'false', '{ a: 1 }'],
  ['channel.queue_delete', "'q'", 'true', 'true'],
  ['channel.queue_purge', "'q'"],
  ['channel.queue_bind', "'q'", "'x'", "'key'", '{ a: 1 }'],
  ['channel.queue_unbind', "'q'", "'x'", "'key'", '{ a: 1 }'],
  ['channel.basic_publish', "''", "'q'", "'body'", '{ priority: 1 }', 'true'],
  ['channel.basic_consume', "'q'", CALLBACK, 'true', 'false', "'tag'", '{ a: 1 }'],
  ['channel.basic_consume', CALLBACK, "'q'", 'true', 'false', "'tag'", '{ a: 1 }'],
  ['channel.consume', "'q'", 'true', 'false', '{ a: 1 }', '1', "'tag'"],
  ['channel.basic_cancel', "'tag'"],
  ['channel.stop_consuming', "'tag'"],
  ['channel.basic_get', "'q'", 'true'],
  ['channel.basic_qos', '0', '1', 'true'],
  ['channel.basic_recover', 'true'],
  ['channel.flow', 'true'],
  ['channel.close', '0', "'done'"],
  ['channel.basic_ack', '1'],
  ['channel.basic_nack', '1', 'true'],
  ['channel.basic_reject', '1'],
  ['new pika.ConnectionParameters', "'host'", '5672', "'/'", "new pika.PlainCredentials('a', 'b')"],
  ['new pika.PlainCredentials', "'user'", "'password'", 'true'],
  ['new pika.BasicProperties', "'text/plain'", 'null', '{ a: 1 }', '2', '1'],
  ['connection.sleep'],
  ['connection.process_data_events'],
  ['connection.channel', '1'],
  ['connection.update_secret', "'token'", "'why'"],
  ['connection.close', '200', "'done'"],
];

const besideAck = (name: string) => [
  [`channel.basic_consume('q', ${CALLBACK}, { ${name}: true, exclusiv: true })`, 'exclusiv'],
  [`channel.basic_consume(${CALLBACK}, { queue: 'q', ${name}: true, exclusiv: true })`, 'exclusiv'],
  [
    `channel.basic_consume({ queue: 'q', on_message_callback: () => {}, ${name}: true, tag: '' })`,
    'tag',
  ],
  [`channel.consume('q', { ${name}: true, inactivity: 1 })`, 'inactivity'],
  [`channel.basic_get({ queue: 'q', ${name}: true, wait: 1 })`, 'wait'],
];

/** Wrong calls, each with the word that its error must name. */
const MISTAKES = [
  ...CALLS.flatMap(([method, ...args]) =>
    Array.from({ length: args.length + 1 }, (_, count) => [
      `${method}(${[...args.slice(0, count), '{ timeuot: 1 }'].join(', ')})`,
      'timeuot',
    ]),
  ),
  [
    `channel.basic_consume({ queue: 'q', on_message_callback: ${CALLBACK}, autoAck: true })`,
    'autoAck',
  ],
  [`channel.basic_consume('q', { on_message_callback: ${CALLBACK}, no_akc: true })`, 'no_akc'],
  ["channel.basic_consume({ queue: 'q', on_mesage_callback: () => {} })", 'on_mesage_callback'],
  [`channel.basic_consume(${CALLBACK}, { queu: 'q' })`, 'queu'],
  ...besideAck('auto_ack'),
  ["channel.exchange_declare('x', { exchange_type: 'topic', durabel: true })", 'durabel'],
  ["channel.basic_publish('', 'q', { body: '', mandatroy: true })", 'mandatroy'],
  ["channel.basic_publish({ exchange: '', routingKey: 'q', body: '' })", 'routingKey'],
  ["channel.basic_publish({ exchange: '', routing_key: 'q', jsno: {} })", 'jsno'],
  ["channel.basic_publish('', 'q', { json: {}, mandatroy: true })", 'mandatroy'],
  ["channel.basic_publish('', 'q', 'body', { headers: {}, mandatory: true })", 'headers'],
  ["channel.basic_publish('', 'q', 'body', { properties: { contentType: '' } })", 'contentType'],
  ["channel.queue_declare('q', { arguments: { 'x-queue-type': 'qourum' } })", 'qourum'],
  ["channel.queue_declare({ arguments: { 'x-overflow': 'drop_head' } })", 'drop_head'],
  ["channel.basic_publish('', 'q', { id: 1 })", 'ForAnObjectUse_json'],
  [
    "channel.basic_publish({ exchange: '', routing_key: 'q', body: { id: 1 } })",
    'ForAnObjectUse_json',
  ],
  ['channel.basic_qos(10)', 'QosKeywords'],
];

/** TypeScript 5.0 refuses these too, but blames pika 0.x's spelling, which is right. */
const BESIDE_OLD_SPELLINGS = [
  ...besideAck('no_ack'),
  [`channel.basic_consume('q', { consumer_callback: ${CALLBACK}, no_akc: true })`, 'no_akc'],
  ["channel.exchange_declare({ exchange: 'x', type: 'topic', durabel: true })", 'durabel'],
];
const WRONG_CALLS = [...MISTAKES, ...BESIDE_OLD_SPELLINGS];

const FORMS = readFileSync(join(ROOT, 'test/unit/types/call-forms.ts'), 'utf8');
const SHARED_FORMS = FORMS.slice(0, FORMS.indexOf('// One API only')).replace(
  '../../../src/index.js',
  'pika-ts',
);

function mistakesIn(api: string) {
  const declarations =
    `import * as pika from 'pika-ts'; declare const connection: pika.${api}Connection; ` +
    `declare const channel: pika.${api}Channel;`;
  return [declarations, ...WRONG_CALLS.map(([call]) => `${call};`)].join('\n');
}

const SOURCES = {
  'blocking-mistakes.ts': mistakesIn('Blocking'),
  'promise-mistakes.ts': mistakesIn('Async'),
  'blocking-forms.ts': SHARED_FORMS,
  'promise-forms.ts': SHARED_FORMS.replaceAll('pika.Blocking', 'pika.Async').replace(
    'type Result<T> = T',
    'type Result<T> = Promise<T>',
  ),
};

const MODULES = join(ROOT, 'node_modules');

// Each compiler gets Node's types of its own time.
test.concurrent.for([
  ['5.0', join(RUNTIMES, 'typescript'), RUNTIMES],
  ['6', join(MODULES, 'typescript'), MODULES],
  ['7', join(RUNTIMES, 'typescript-7'), MODULES],
])(
  'TypeScript %s compiles every call form, and gives one short error that names a misspelt keyword',
  async ([version, typescript, nodeTypes], context) => {
    const cwd = emptyFolder(context);
    const modules = join(cwd, 'node_modules');
    cpSync(join(project, 'node_modules/pika-ts'), join(modules, 'pika-ts'), { recursive: true });
    for (const name of ['@types/node', 'undici-types']) {
      cpSync(join(nodeTypes, name), join(modules, name), { recursive: true });
    }
    for (const [name, source] of Object.entries(SOURCES)) writeFileSync(join(cwd, name), source);
    const flags =
      '--strict --noEmit --skipLibCheck --target es2022 --module nodenext --types node'.split(' ');
    const args = [join(typescript, 'bin/tsc'), ...flags, ...Object.keys(SOURCES)];
    const { stdout } = await runCommand(process.execPath, { args, cwd, context }).exited;

    const errors = stdout.trim().split(/\n(?=\S)/);
    const { soft } = context.expect;
    soft(errors.filter((error) => !/^\w+-mistakes/.test(error))).toEqual([]);
    for (const api of ['blocking', 'promise']) {
      for (const [index, [call, word]] of WRONG_CALLS.entries()) {
        const own = errors.filter((error) => error.startsWith(`${api}-mistakes.ts(${index + 2},`));
        soft(own, call).toHaveLength(1);
        if (version !== '5.0' || index < MISTAKES.length) soft(own.join(), call).toContain(word);
        soft(own.join(), call).not.toContain('overload');
        soft(own.join().length, `${call}: ${own.join()}`).toBeLessThan(600);
      }
    }
  },
);
