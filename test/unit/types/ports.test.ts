import { fileURLToPath } from 'node:url';
import ts from 'typescript';
import { expect, test } from 'vitest';
import { PROGRAMS } from '../../integration/porting/ports.js';

const path = (name: string) => fileURLToPath(new URL(`../../../${name}`, import.meta.url));

const SELECT_CALLS = `
  import * as pika from 'pika-ts';
  declare const channel: pika.channel.Channel;
  declare const headers: Trace;
  declare const widened: string;
  interface Trace { id: string }

  channel.basic_publish('', 'key', 'body', { properties: { headers } });
  channel.basic_qos(0, 10);
  channel.queue_declare('q', { arguments: { 'x-queue-type': 'quorum' }, callback: (f) => f.method.queue });
  channel.queue_declare({ queue: 'q', arguments: { 'x-queue-type': widened } });
  channel.queue_declare('q', { callback: ({ method }: pika.frame.Method) => method.queue?.length });
  channel.confirm_delivery(({ method }: pika.frame.Method) => [method.delivery_tag, method.multiple]);
  // @ts-expect-error Not every method has a queue.
  channel.queue_declare('q', { callback: ({ method }: pika.frame.Method) => method.queue.length });
  // @ts-expect-error The first parameter is a size.
  channel.basic_qos(10);
  // @ts-expect-error A queue type is misspelt.
  channel.queue_declare('q', { arguments: { 'x-queue-type': 'qourum' } });
  // @ts-expect-error A keyword is misspelt.
  channel.queue_declare('q', { durabel: true });
  // @ts-expect-error The callback is missing.
  channel.basic_consume('q');
  // @ts-expect-error Plain properties would be taken for keywords.
  channel.basic_publish('', 'key', 'body', { delivery_mode: 2 });
`;

test('the ports of Python programs compile, and mistakes in SelectChannel calls do not', () => {
  const sources = new Map(
    PROGRAMS.flatMap(({ python, ports }) =>
      Object.entries(ports).map(([api, source]) => [`${python}.${api}.ts`, source]),
    ),
  );
  sources.set(path('select-calls.ts'), SELECT_CALLS);
  const { config } = ts.readConfigFile(path('tsconfig.json'), ts.sys.readFile);
  const { options } = ts.parseJsonConfigFileContent(config, ts.sys, path(''));
  options.paths = { 'pika-ts': [path('src/index.ts')] };
  const host = ts.createCompilerHost(options);
  host.readFile = (name) => sources.get(name) ?? ts.sys.readFile(name);
  const program = ts.createProgram([...sources.keys()], options, host);
  const errors = [...sources.keys()].flatMap((name) => {
    const file = program.getSourceFile(name)!;
    return [...program.getSyntacticDiagnostics(file), ...program.getSemanticDiagnostics(file)];
  });
  expect(ts.formatDiagnostics(errors, host)).toBe('');
});
