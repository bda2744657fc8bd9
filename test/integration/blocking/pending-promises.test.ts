import { describe, test } from 'vitest';
import { open } from '../../support/blocking-program.js';
import { useStage } from '../../support/stage.js';

const setup = useStage();
const IMPORTS = `
import fs from 'node:fs';
import { tmpdir } from 'node:os';
const folder = fs.mkdtempSync(tmpdir() + '/pika-ts-');
process.on('exit', () => fs.rmSync(folder, { recursive: true, force: true, maxRetries: 5 }));
const file = folder + '/out';
const work = [];`;
const APPEND = `work.push(fs.promises.appendFile(file, body));`;
const ACK = `channel.basic_ack(tag);`;

/** Runs `callback` for each of three messages, and `atLast` from a timer after the third. */
const consumer = (callback: string, keywords = '', atLast = '') => `
  channel.basic_consume(queue, (_, { delivery_tag: tag }, __, body) => {
    ${callback}
    if (tag === 3) connection.call_later(0, () => { ${atLast}; channel.stop_consuming(); });
  });
  channel.start_consuming(${keywords});`;

const TRACED = `
  import { trace } from '@opentelemetry/api';
  import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-base';
  import { instrument } from 'pika-ts/otel';
  const spanProcessors = [new SimpleSpanProcessor(new InMemorySpanExporter())];
  trace.setGlobalTracerProvider(new BasicTracerProvider({ spanProcessors }));
  instrument();`;

describe.concurrent('the ack throws, and the messages stay, for', () => {
  test.for([
    ['a pending promise', consumer(APPEND + ACK)],
    [
      'an async function that has not finished',
      consumer(`void (async () => { await 0; })(); ${ACK}`),
    ],
    ['a batch that a timer acks', consumer(APPEND, '', 'channel.basic_ack(0, true)')],
    ['a message that a timer acks', consumer(APPEND, '', 'channel.basic_ack(2)')],
    [
      'a callback that catches the error and discards the message',
      consumer(`try { ${APPEND + ACK} } catch { channel.basic_reject(tag, false); }`),
    ],
    [
      'a timer that catches the error and discards the batch',
      consumer(
        APPEND,
        '',
        'try { channel.basic_ack(0, true); } catch { channel.basic_nack(0, true, false); }',
      ),
    ],
    ['a traced callback', TRACED + consumer(APPEND + ACK)],
  ])('%s', async ([, source], t) => {
    const queue = await setup(t).programQueue(['1', '2', '3']);
    const { code, stderr } = await queue.run(IMPORTS + open() + source).exited;
    t.expect(stderr).toMatch(
      /TypeError: The message was not acked.*connect\(\).*allow_pending_promises/,
    );
    t.expect(code).toBe(1);
    await t.expect.poll(queue.size).toBe(3);
  });
});

describe.concurrent('the ack goes through for', () => {
  const counted = `
    connection.close();
    const { method } = new pika.BlockingConnection(url).channel().queue_declare(queue, { passive: true });
    console.log('left:', method.message_count);`;

  test.for([
    ['promises that have settled', consumer(`void (async () => {})(); Promise.resolve(1); ${ACK}`)],
    ['a promise that starts after it', consumer(ACK + APPEND)],
    ['a start_consuming() with a timeout', consumer(APPEND + ACK, '{ timeout: 600 }')],
    [
      'the message after one that was rejected',
      consumer(
        `if (tag === 1) { ${APPEND} channel.basic_reject(tag, false); } else channel.basic_ack(tag, true);`,
      ),
    ],
    [
      "a span's export",
      TRACED + consumer(`channel.basic_publish('amq.direct', queue, body); ${ACK}`),
    ],
    [
      'pino',
      `import pino from 'pino';
      const transport = pino.transport({ target: 'pino/file' });
      const logs = [pino(), pino(pino.destination({ dest: 1, sync: false })), pino(transport)];
      ${consumer(`for (const log of logs) log.info({ tag }); ${ACK}`)}`,
    ],
    [
      'winston',
      `import winston from 'winston';
      const { Console, File } = winston.transports;
      const log = winston.createLogger({ transports: [new Console(), new File({ filename: file })] });
      ${consumer(`log.info('handled', { tag }); ${ACK}`)}`,
    ],
  ])('%s', async ([, source], t) => {
    const queue = await setup(t).programQueue(['1', '2', '3']);
    t.expect(await queue.run(IMPORTS + open() + source + counted).succeeded()).toContain('left: 0');
  });

  test('a program that opts out and awaits its promises, with no warning', async (t) => {
    const queue = await setup(t).programQueue(['1', '2', '3']);
    const source = `${consumer(APPEND + ACK, '{ allow_pending_promises: true }')}
      await Promise.all(work);
      console.log('written:', fs.readFileSync(file).length);`;
    const outcome = await queue.run(IMPORTS + open() + source + counted).exited;
    t.expect(outcome).toMatchObject({ code: 0, stderr: '', stdout: 'written: 3\nleft: 0\n' });
  });
});
