import { fileURLToPath } from 'node:url';
import ts from 'typescript';
import { expect, test } from 'vitest';

const path = (name: string) => fileURLToPath(new URL(name, import.meta.url));

const { config } = ts.readConfigFile(path('../../../tsconfig.json'), ts.sys.readFile);
const { options } = ts.parseJsonConfigFileContent(config, ts.sys, path('../../..'));
const host = ts.createCompilerHost(options);
const program = ts.createProgram(
  ['consumer.ts', 'consumer-mistakes.ts', 'rpc.ts'].map(path),
  options,
  host,
);

function errorsIn(name: string) {
  const errors = program.getSemanticDiagnostics(program.getSourceFile(path(name)));
  return errors.map((error) => ts.formatDiagnostic(error, host));
}

test('a Consumer infers its data from schema or decode, and its array from batch', () => {
  expect(errorsIn('consumer.ts')).toEqual([]);
});

test("a mistake in a Consumer's keywords gives one error, which names it", () => {
  const words = ts.sys.readFile(path('consumer-mistakes.ts'))!.match(/(?<=; \/\/ )\w+/g)!;
  const errors = errorsIn('consumer-mistakes.ts');
  expect(errors).toEqual(words.map((word) => expect.stringContaining(`'${word}'`)));
  expect(errors.join()).not.toMatch(/overload/i);
});

test('RPC infers the data of a request and of a reply from their schemas', () => {
  expect(errorsIn('rpc.ts')).toEqual([]);
});
