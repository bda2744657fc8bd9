// Child processes that are killed after the running test. In them 'pika-ts' is the build in dist/.
import { spawn, type ChildProcessWithoutNullStreams } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));

export interface ChildOptions {
  args?: string[];
  /** Added to this process's environment. */
  env?: Record<string, string | undefined>;
  cwd?: string;
  nodeFlags?: string[];
  /** A concurrent test passes its context, since vitest cannot tell which test is calling. */
  context?: { onTestFinished: typeof onTestFinished };
}

export interface Exit {
  code: number | null;
  signal: NodeJS.Signals | null;
  stdout: string;
  stderr: string;
}

export class Child {
  stdout = '';
  stderr = '';
  readonly process: ChildProcessWithoutNullStreams;
  /** Resolves when the process has ended and all its output is in. */
  readonly exited: Promise<Exit>;
  private readonly changes = new EventEmitter().setMaxListeners(0);
  private closed = false;

  constructor(command: string, args: string[], { env, cwd = ROOT, context }: ChildOptions) {
    (context?.onTestFinished ?? onTestFinished)(async () => {
      this.kill('SIGKILL');
      // A grandchild may hold the pipes open.
      this.process.stdout.destroy();
      this.process.stderr.destroy();
      await this.exited;
    });
    this.process = spawn(command, args, { cwd, env: { ...process.env, ...env } });
    for (const stream of ['stdout', 'stderr'] as const) {
      this.process[stream].setEncoding('utf8').on('data', (text: string) => {
        this[stream] += text;
        this.changes.emit('change');
      });
    }
    this.process.on('error', (error) => (this.stderr += String(error)));
    this.exited = new Promise((resolve) => {
      this.process.on('close', (code, signal) => {
        this.closed = true;
        this.changes.emit('change');
        resolve({ code, signal, stdout: this.stdout, stderr: this.stderr });
      });
    });
  }

  get pid() {
    return this.process.pid!;
  }

  kill(signal: NodeJS.Signals = 'SIGTERM') {
    this.process.kill(signal);
  }

  /** Resolves to the match once either stream holds it. Rejects with all output if it never does. */
  async waitForOutput(pattern: string | RegExp, seconds = 300): Promise<string[]> {
    const signal = AbortSignal.timeout(seconds * 1000);
    for (;;) {
      for (const text of [this.stdout, this.stderr]) {
        const match =
          typeof pattern === 'string' ? text.includes(pattern) && [pattern] : text.match(pattern);
        if (match) return match;
      }
      if (this.closed) throw this.failure(`ended without printing ${pattern}`);
      if (signal.aborted) throw this.failure(`did not print ${pattern} in ${seconds} s`);
      await once(this.changes, 'change', { signal }).catch(() => {});
    }
  }

  /** Resolves to stdout after exit code 0. Rejects with all output after any other end. */
  async succeeded(): Promise<string> {
    const { code, signal } = await this.exited;
    if (code !== 0) throw this.failure(`ended with ${signal ?? code}`);
    return this.stdout;
  }

  private failure(what: string) {
    return new Error(`The child ${what}\n--- stdout\n${this.stdout}\n--- stderr\n${this.stderr}`);
  }
}

export function runCommand(command: string, options: ChildOptions = {}) {
  return new Child(command, options.args ?? [], options);
}

/** Runs a TypeScript or JavaScript file. A relative path starts at the repository's root. */
export function runFile(path: string, options: ChildOptions = {}) {
  return runNode([...(/\.[cm]?ts$/.test(path) ? ['--import', 'tsx'] : []), path], options);
}

/** Runs the text of a JavaScript ES module. */
export function runScript(source: string, options: ChildOptions = {}) {
  return runNode(['--input-type=module', '--eval', source, '--'], options);
}

function runNode(program: string[], options: ChildOptions) {
  const { nodeFlags = [], args = [] } = options;
  return new Child(process.execPath, [...nodeFlags, ...program, ...args], options);
}
