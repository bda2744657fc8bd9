import { fileURLToPath } from 'node:url';
import ts from 'typescript';
import { expect, test } from 'vitest';
import { PROGRAMS } from '../../integration/porting/ports.js';

const path = (name: string) => fileURLToPath(new URL(`../../../${name}`, import.meta.url));

test('the ports of Python programs compile as strict TypeScript', () => {
  const sources = new Map(
    PROGRAMS.flatMap(({ python, ports }) =>
      Object.entries(ports).map(([api, source]) => [`${python}.${api}.ts`, source]),
    ),
  );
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
