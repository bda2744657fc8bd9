import js from '@eslint/js';
import { defineConfig, globalIgnores } from 'eslint/config';
import ts from 'typescript-eslint';
import { cycles, layers } from './scripts/layer-rule.mjs';

const SANS_IO = 'This layer takes bytes and time as input, and never waits.';
const WAITING = ['Promise', 'queueMicrotask', 'performance', 'process', 'Atomics', 'globalThis'];
const TIMERS = ['Timeout', 'Interval', 'Immediate'].flatMap((kind) => [
  `set${kind}`,
  `clear${kind}`,
]);

export default defineConfig(
  globalIgnores(['dist/', '.cache/', 'docs/api/', 'coverage/', 'src/**/*-source.generated.ts']),
  js.configs.recommended,
  ts.configs.recommended,
  {
    files: ['src/**/*.ts'],
    extends: [ts.configs.recommendedTypeChecked],
    languageOptions: {
      parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname },
    },
    plugins: { pika: { rules: { cycles, layers } } },
    rules: {
      'pika/cycles': 'error',
      'pika/layers': 'error',
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
    },
  },
  {
    files: ['src/{codec,protocol,session}/**/*.ts'],
    rules: {
      'no-restricted-globals': [
        'error',
        ...[...WAITING, ...TIMERS].map((name) => ({ name, message: SANS_IO })),
      ],
      'no-restricted-syntax': [
        'error',
        ...[
          ':function[async=true]',
          'AwaitExpression',
          'TSTypeReference[typeName.name=/^Promise(Like)?$/]',
          'MemberExpression[object.name="Date"][property.name="now"]',
          'NewExpression[callee.name="Date"][arguments.length=0]',
        ].map((selector) => ({ selector, message: SANS_IO })),
      ],
    },
  },
  {
    rules: {
      // It would need a list of every runtime's globals.
      'no-undef': 'off',
      // Namespaces carry pika's dotted names, such as spec.Basic.Deliver.
      '@typescript-eslint/no-namespace': 'off',
      '@typescript-eslint/no-unused-vars': [
        'error',
        {
          args: 'none',
          ignoreRestSiblings: true,
          ignoreUsingDeclarations: true,
          varsIgnorePattern: '^_',
        },
      ],
    },
  },
  {
    // Tests pass what the types forbid, on purpose.
    files: ['test/**'],
    rules: { '@typescript-eslint/no-explicit-any': 'off' },
  },
  { files: ['**/*.cjs'], rules: { '@typescript-eslint/no-require-imports': 'off' } },
);
