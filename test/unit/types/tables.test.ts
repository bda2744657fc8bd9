import { fileURLToPath } from 'node:url';
import ts from 'typescript';
import { expect, test } from 'vitest';

const path = (name: string) => fileURLToPath(new URL(name, import.meta.url));

test('the types of headers and tables accept what is right, and refuse what is wrong', () => {
  const { config } = ts.readConfigFile(path('../../../tsconfig.json'), ts.sys.readFile);
  const { options } = ts.parseJsonConfigFileContent(config, ts.sys, path('../../..'));
  const host = ts.createCompilerHost(options);
  const program = ts.createProgram([path('tables.ts')], options, host);
  const errors = program.getSemanticDiagnostics(program.getSourceFile(path('tables.ts')));
  expect(ts.formatDiagnostics(errors, host)).toBe('');
});
