import { fileURLToPath } from 'node:url';
import ts from 'typescript';
import { expect, test } from 'vitest';

const path = (name: string) => fileURLToPath(new URL(name, import.meta.url));

const { config } = ts.readConfigFile(path('../../../tsconfig.json'), ts.sys.readFile);
const { options } = ts.parseJsonConfigFileContent(config, ts.sys, path('../../..'));
const file = path('being-edited.ts');
let text = '';
const service = ts.createLanguageService({
  ...ts.sys,
  useCaseSensitiveFileNames: () => true,
  getCompilationSettings: () => options,
  getDefaultLibFileName: ts.getDefaultLibFilePath,
  getScriptFileNames: () => [file],
  getScriptVersion: (name) => (name === file ? text : ''),
  getScriptSnapshot: (name) =>
    ts.ScriptSnapshot.fromString(name === file ? text : ts.sys.readFile(name)!),
});

/** Puts `call` in the editor, and returns the position of its `|`, the cursor. */
function type(call: string) {
  const marked = `import type { AsyncChannel } from '../../../src/index.js';
    declare const channel: AsyncChannel;
    channel.${call}`;
  text = marked.replace('|', '');
  return marked.indexOf('|');
}

test.each([
  ['queue_declare(|)', 'queue passive durable exclusive auto_delete keywords'],
  ['basic_publish(|)', 'exchange routing_key body properties mandatory keywords'],
  ['basic_consume(|)', 'queue on_message_callback auto_ack exclusive consumer_tag keywords'],
])("an editor shows pika's parameters and the method's description in %s", (call, names) => {
  const { items, selectedItemIndex } = service.getSignatureHelpItems(file, type(call), {})!;
  const signatures = items.map(({ parameters }) => parameters.map(({ name }) => name).join(' '));
  expect(signatures).toContain(names);
  expect(items[selectedItemIndex].documentation).not.toEqual([]);
});

test.each([
  ["queue_declare('q', false, { | })", 'arguments auto_delete durable exclusive signal timeout'],
  ["basic_publish('', 'q', 'body', { | })", 'immediate mandatory properties signal timeout'],
  [
    "basic_consume('q', () => {}, true, { | })",
    'arguments concurrency consumer_tag exclusive on_error prefetch signal stop_on_drain timeout',
  ],
])('an editor offers the keywords that remain in %s', (call, names) => {
  const { entries } = service.getCompletionsAtPosition(file, type(call), {})!;
  expect(entries.map(({ name }) => name).sort()).toEqual(names.split(' '));
});
