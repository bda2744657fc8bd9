import { fileURLToPath } from 'node:url';
import ts from 'typescript';
import { expect, test } from 'vitest';

const path = (name: string) => fileURLToPath(new URL(name, import.meta.url));

test('a Consumer infers its data from the schema, and its array from batch', () => {
  const { config } = ts.readConfigFile(path('../../../tsconfig.json'), ts.sys.readFile);
  const { options } = ts.parseJsonConfigFileContent(config, ts.sys, path('../../..'));
  const host = ts.createCompilerHost(options);
  const program = ts.createProgram([path('consumer.ts')], options, host);
  const errors = program.getSemanticDiagnostics(program.getSourceFile(path('consumer.ts')));
  expect(ts.formatDiagnostics(errors, host)).toBe('');
});
