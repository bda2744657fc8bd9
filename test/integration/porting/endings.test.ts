// How a ported program ends, and what it is refused. A pair of programs that both print cannot show these.
import * as pika from 'pika-ts';
import { describe, test, type TestContext } from 'vitest';
import { runScript } from '../../support/child.js';
import { failureOf, useStage, vhost } from '../../support/stage.js';

const setup = useStage();

function run(context: TestContext, source: string) {
  const prelude = `import * as pika from 'pika-ts'; const url = ${JSON.stringify(vhost.url)};`;
  return runScript(prelude + source, { context });
}

/** A `SelectConnection` program that runs `body` with an open `channel`. */
const selecting = (body: string) => `
  const opened = (channel) => { ${body} };
  const connection = new pika.SelectConnection(url, () => connection.channel(null, opened));
  await connection.ioloop.start();`;

describe.concurrent('an uncaught KeyboardInterrupt', () => {
  const INTERRUPT = `process.kill(process.pid, 'SIGINT');`;

  test.for([
    ['SelectConnection', selecting(INTERRUPT)],
    [
      'an IOLoop with no connection',
      `const loop = new pika.adapters.IOLoop();
       loop.call_soon(() => { ${INTERRUPT} });
       await loop.start();`,
    ],
    [
      'connect()',
      `const connection = await pika.connect(url);
       const ctrl_c = new AbortController();
       process.once('SIGINT', () => ctrl_c.abort(new pika.KeyboardInterrupt()));
       ${INTERRUPT}
       await connection.sleep(600, { signal: ctrl_c.signal });`,
    ],
  ] as const)('exits with 130 under %s', async ([, source], context) => {
    context.expect(await run(context, source).exited).toMatchObject({
      code: 130,
      stderr: context.expect.stringContaining('KeyboardInterrupt'),
    });
  });

  test("leaves the code to the program's handler", async (context) => {
    const handler = `process.on('uncaughtException', () => process.exit(7));`;
    context.expect((await run(context, handler + selecting(INTERRUPT)).exited).code).toBe(7);
  });
});

describe.concurrent('process.exit(0) on a SelectConnection', () => {
  const PUBLISH = `channel.basic_publish('amq.direct', 'nobody', 'body');`;
  // Timers fire in order, so the library's shorter one comes first however long the process stalls.
  const later = (then: string) =>
    `connection.ioloop.call_later(2, () => { ${then} process.exit(0); });`;

  test.for([
    ['seconds after a publish', PUBLISH + later(''), 0],
    ['with a close under way', PUBLISH + later('connection.close();'), 0],
    ['together with a later publish', PUBLISH + later(PUBLISH), 1],
  ] as const)('%s', async ([, body, code], context) => {
    const exit = await run(context, selecting(body)).exited;
    context
      .expect([exit.code, exit.stderr.includes('may have been lost')])
      .toEqual([code, code === 1]);
  });
});

test.concurrent('the params of a SelectConnection name the host that answered', async (context) => {
  const refusing = new pika.URLParameters(vhost.url, { virtual_host: 'missing' });
  const live = new pika.URLParameters(vhost.url);
  const connection = new pika.SelectConnection([refusing, live], (opened) => opened.close(), {
    on_close_callback: ({ ioloop }) => ioloop.stop(),
  });
  await connection.ioloop.start();
  context.expect(connection.params.virtual_host).toBe(live.virtual_host);
});

test.concurrent('immediate: true is refused, by position too', async (context) => {
  const { channel } = await setup(context).open();
  for (const publish of [
    channel.basic_publish('amq.direct', 'nobody', '', { immediate: true as never }),
    channel.basic_publish('amq.direct', 'nobody', '', null, false, true as never),
  ].map(failureOf)) {
    context.expect(String(await publish)).toContain("RangeError: 'immediate' must be false");
  }
});
