// Runs a scenario's examples as processes, on the build in dist/.
import type { ChildProcess } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as delay } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { transformSync } from 'esbuild';
import { freePort } from '../../src/testing/ports.js';
import { Watchdog } from '../../src/testing/watchdog/watchdog.js';
import { fileOf, type Api, type Scenario, type Step } from './scenarios.js';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const PATIENCE_SECONDS = 60;

/** What a step did. `end` is its exit code, or the signal that ended it. */
export interface Outcome {
  file: string;
  lines: string[];
  stderr: string;
  end: number | string | null;
}

/** What a scenario's steps should do. */
export function expectedOutcomes(scenario: Scenario, api: Api): Outcome[] {
  return scenario.steps.map((step) => ({
    file: fileOf(scenario, api, step),
    lines: step.prints,
    stderr: '',
    end: step.serves && !step.drainsAfter ? 'SIGTERM' : 0,
  }));
}

class Program {
  readonly outcome: Outcome;

  constructor(
    readonly step: Step,
    readonly child: ChildProcess,
    file: string,
    onLine: (line: string) => void,
  ) {
    const outcome: Outcome = (this.outcome = { file, lines: [], stderr: '', end: null });
    createInterface(child.stdout!).on('line', (line) => {
      outcome.lines.push(line);
      onLine(line);
      if (line === step.drainsAfter) child.kill('SIGTERM');
    });
    child.stderr!.setEncoding('utf8').on('data', (text: string) => (outcome.stderr += text));
    child.on('close', (code, signal) => (outcome.end = signal ?? code));
  }

  /** Waits for this many lines, or for the end. */
  async printed(count: number): Promise<void> {
    const { outcome } = this;
    const deadline = performance.now() + PATIENCE_SECONDS * 1000;
    while (outcome.end === null && outcome.lines.length < count) {
      if (performance.now() > deadline) throw this.failure('is stuck');
      await delay(5);
    }
    if (outcome.stderr !== '' && outcome.end !== null) throw this.failure('failed');
  }

  ended(): Promise<void> {
    return this.printed(Infinity);
  }

  private failure(what: string): Error {
    const { file, lines, stderr } = this.outcome;
    return new Error(`${file} ${what}. It printed:\n${[...lines, stderr].join('\n')}`);
  }
}

/** Its processes end with this one, however that ends. */
export class Stage implements AsyncDisposable {
  private readonly watchdog = new Watchdog();
  private readonly caFile = join(this.watchdog.makeFolder(), 'ca.pem');
  private readonly compiled = new Map<string, string>();

  /** @param ca - The authority behind the broker's certificate, as PEM. */
  constructor(ca: string) {
    writeFileSync(this.caFile, ca);
  }

  /** Plays a scenario in an empty virtual host. `onLine` gets each line, with its step's index. */
  async play(
    scenario: Scenario,
    api: Api,
    vhost: { url: string; tls_url: string | null },
    onLine: (index: number, line: string) => void = () => {},
  ): Promise<Outcome[]> {
    const url = scenario.tls ? vhost.tls_url! : vhost.url;
    const env = { AMQP_URL: url, HOST: '127.0.0.1', PORT: String(await freePort()) };
    const programs: Program[] = [];
    try {
      for (const [index, step] of scenario.steps.entries()) {
        const file = fileOf(scenario, api, step);
        const child = this.spawn(file, step.args ?? [], env);
        const program = new Program(step, child, file, (line) => onLine(index, line));
        programs.push(program);
        await (step.serves ? program.printed(1) : program.ended());
      }
      for (const program of programs.filter(({ step }) => step.serves)) {
        await program.printed(program.step.prints.length);
        if (!program.step.drainsAfter) program.child.kill('SIGTERM');
        await program.ended();
      }
      return programs.map(({ outcome }) => outcome);
    } finally {
      for (const { child } of programs) child.kill('SIGKILL');
    }
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.watchdog.release();
  }

  private spawn(file: string, args: string[], env: Record<string, string>): ChildProcess {
    // The file's name comes first, so that process.argv is as it would be for the file itself.
    const command = ['--input-type=module', '--eval', this.compile(file), '--', file, ...args];
    return this.watchdog.spawn(process.execPath, command, {
      cwd: ROOT,
      env: { ...process.env, ...env, AMQP_CA_FILE: this.caFile },
      stdio: ['ignore', 'pipe', 'pipe'],
    });
  }

  /** Once for each file: loading tsx into every process would take most of the time. */
  private compile(file: string): string {
    let code = this.compiled.get(file);
    if (code === undefined) {
      const source = readFileSync(join(ROOT, file), 'utf8');
      code = transformSync(source, { loader: 'ts', target: 'node20' }).code;
      this.compiled.set(file, code);
    }
    return code;
  }
}
