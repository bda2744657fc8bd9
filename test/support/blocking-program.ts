// Blocking programs in child processes.
import { execFile } from 'node:child_process';
import { readFile } from 'node:fs/promises';
import { setTimeout as delay } from 'node:timers/promises';
import { promisify } from 'node:util';
import { runScript, type Child, type ChildOptions } from './child.js';

/** What every program may use. `stall` and `awaitParent` block without any call of the library. */
const PRELUDE = `
import { readSync } from 'node:fs';
import * as pika from 'pika-ts';
const { AMQP_URL: url, QUEUE: queue } = process.env;
const stall = (seconds) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, seconds * 1000);
const awaitParent = () => readSync(0, Buffer.alloc(1));
const attempt = (call) => { try { call(); } catch (error) { console.log(error.name); return error; } };
`;

/** The usual first lines of a program. */
export const open = (keywords = {}) => `
const connection = new pika.BlockingConnection(url, ${JSON.stringify(keywords)});
const channel = connection.channel();
`;

export function runProgram(
  context: ChildOptions['context'],
  source: string,
  url: string,
  queue = '',
) {
  const env = { AMQP_URL: url, QUEUE: queue };
  return runScript(PRELUDE + source, { context, env, nodeFlags: ['--expose-gc'] });
}

export const lines = (text: string) => text.trim().split('\n');

/** Ends the child's `awaitParent()`. */
export const release = (child: Child) => child.process.stdin.write('.');

/** Resolves once the child has printed `text` and its main thread has settled into a wait. */
export async function asleepAfter(child: Child, text: string) {
  await child.waitForOutput(text);
  for (let samples = 0; samples < 5; await delay(30)) {
    samples = (await isAsleep(child.pid)) ? samples + 1 : 0;
  }
}

async function isAsleep(pid: number) {
  if (process.platform === 'linux')
    return /\) S /.test(await readFile(`/proc/${pid}/stat`, 'utf8'));
  const { stdout } = await promisify(execFile)('ps', ['-o', 'state=', '-p', String(pid)]);
  return /^[SI]/.test(stdout.trim());
}
