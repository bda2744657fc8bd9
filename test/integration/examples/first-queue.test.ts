// Follows docs/first-queue.md: saves its programs, runs its commands, and compares what they print.
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { ROOT, runFile, type Child } from '../../support/child.js';
import { useStage, vhost } from '../../support/stage.js';
import { declareHolding } from '../consumer/support.js';

const setup = useStage();
const page = readFileSync(join(ROOT, 'docs/first-queue.md'), 'utf8');

function blocksOf(language: string) {
  const blocks = [...page.matchAll(/^```(\w+)\n([^]*?)^```/gm)];
  return blocks.filter((block) => block[1] === language).map((block) => block[2]!);
}

/** The programs go inside the checkout, where 'pika-ts' and 'zod' can be imported. */
function savePrograms() {
  mkdirSync(join(ROOT, '.cache'), { recursive: true });
  const folder = mkdtempSync(join(ROOT, '.cache/first-queue-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const code of blocksOf('ts'))
    writeFileSync(join(folder, /^\/\/ (\S+)/.exec(code)![1]!), code);
  return folder;
}

/** Presses Ctrl+C once a worker has printed the last line of `output`. */
async function interrupt(worker: Child, output: string) {
  await worker.waitForOutput(output.trim().split('\n').at(-1)!);
  worker.kill('SIGINT');
  expect(await worker.exited).toMatchObject({ code: 0, stdout: output, stderr: '' });
}

test('each command prints what the page shows', async () => {
  const stage = setup();
  const folder = savePrograms();
  for (const delay of [1000, 2000]) await declareHolding(stage, 'emails', delay);
  const commands = blocksOf('console').flatMap((block) => block.split(/^\$ /m).slice(1));

  function startNext() {
    const [, variable, value, file, args, output] =
      /^(?:(\w+)=(\S+) )?npx tsx (\S+)(.*)\n([^]*)/.exec(commands.shift()!)!;
    const child = runFile(join(folder, file!), {
      args: args!.split(' ').slice(1),
      env: { AMQP_URL: vhost.url, ...(variable && { [variable]: value }) },
    });
    return { child, output: output! };
  }

  async function runNext() {
    const { child, output } = startNext();
    expect(await child.succeeded()).toBe(output);
  }

  await runNext();
  const worker = startNext();
  await worker.child.waitForOutput(worker.output);

  await runNext();
  await interrupt(worker.child, worker.output + blocksOf('text').join(''));
  await stage.reaches('emails.dead', { ready: 1 });

  await runNext();
  const mended = startNext();
  await interrupt(mended.child, mended.output);
  await stage.reaches('emails', { ready: 0 });
  expect(commands).toEqual([]);
});
