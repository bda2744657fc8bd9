import { describe, expect, test } from 'vitest';
import { lines, open } from '../../support/blocking-program.js';
import { useStage } from '../../support/stage.js';

const setup = useStage();
const IMPORTS = `
import crypto from 'node:crypto';
import { execSync } from 'node:child_process';
import fs from 'node:fs';
import net from 'node:net';
import zlib from 'node:zlib';`;

const warningsIn = (stderr: string) => lines(stderr).filter((line) => line.includes('[PIKA_'));
const warning = (text: string) => expect.stringMatching(`${text}.*await pika\\.connect\\(\\)`);

/** Runs `work` for each message, and stops once a later round of callbacks has begun. */
const consumer = (work: string, afterAck = '') => `
  channel.basic_consume(queue, (_, { delivery_tag }) => {
    ${work};
    channel.basic_ack(delivery_tag);
    ${afterAck};
    if (delivery_tag === 3) connection.call_later(0, () => channel.stop_consuming());
  });
  channel.start_consuming();`;

describe.concurrent('one warning points to connect() for', () => {
  const STAT = `fs.stat('.', () => {})`;

  test.for([
    [
      'a promise that starts after the ack',
      'started a promise',
      consumer('', 'void (async () => { await 0; })()'),
    ],
    ['file I/O', 'started file I/O', consumer(STAT)],
    [
      'network I/O',
      'started network I/O',
      consumer(
        `net.connect(new URL(url).port, '127.0.0.1').on('connect', function () { this.destroy() })`,
      ),
    ],
    [
      'a timer in a consume() loop',
      'started a timer',
      `let timer;
      for (const [method] of channel.consume(queue, { inactivity_timeout: 1.2 })) {
        if (method !== null) timer = setTimeout(() => {});
        else if (timer) break;
      }`,
    ],
    [
      'work that process.exit() cuts off',
      'started file I/O',
      `connection.call_later(0, () => ${STAT}); connection.process_data_events(); process.exit();`,
    ],
    [
      'a SIGTERM listener',
      'SIGTERM listener cannot run.*PID 1',
      `process.on('SIGTERM', () => {}); ${consumer('')}`,
    ],
  ])('%s', async ([, text, source], context) => {
    const queue = await setup(context).programQueue(['1', '2', '3']);
    const { code, stderr } = await queue.run(IMPORTS + open() + source).exited;
    expect(warningsIn(stderr)).toEqual([warning(text!)]);
    expect(code).toBe(0);
  });
});

describe.concurrent('there is no warning for', () => {
  test.for([
    [
      'synchronous work',
      consumer(`
        console.log(zlib.gzipSync(crypto.randomBytes(9)).length, fs.readFileSync('package.json').length);
        execSync('exit');
        void (async () => {})();
        clearTimeout(setTimeout(() => {}));
        setInterval(() => {}, 1000).unref();
        new pika.BlockingConnection(url).close()`),
    ],
    [
      'work that gets its turn',
      `for (const [method] of channel.consume(queue)) {
        await fs.promises.stat('.');
        if (method.delivery_tag === 3) break;
      }
      connection.call_later(0, () => void fs.promises.stat('.'));
      connection.process_data_events();
      await new Promise(setImmediate);
      process.exit();`,
    ],
    ['work that was started outside of callbacks', `void fs.promises.stat('.'); ${consumer('')}`],
  ])('%s', async ([, source], context) => {
    const queue = await setup(context).programQueue(['1', '2', '3']);
    expect(await queue.run(IMPORTS + open() + source).exited).toMatchObject({
      code: 0,
      stderr: '',
    });
  });
});
