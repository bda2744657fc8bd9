import { describe, expect, test } from 'vitest';
import { asleepAfter, lines, open } from '../../support/blocking-program.js';
import { useStage } from '../../support/stage.js';

const setup = useStage();

test.concurrent('console.log from a callback keeps flowing into a slow pipe', async (context) => {
  const child = (await setup(context).programQueue(['go'])).run(`${open()}
    channel.basic_consume(queue, () => {
      console.error('started');
      for (let i = 0; i < 5000; i++) console.log(String(i).padEnd(200));
      console.log('finished');
    });
    channel.start_consuming();`);
  child.process.stdout.pause();
  await asleepAfter(child, 'started');
  child.process.stdout.resume();
  await child.waitForOutput('finished');
  expect(lines(child.stdout).slice(0, -1).map(Number)).toEqual([...Array(5000).keys()]);
});

describe.concurrent('a TypeError points to connect()', () => {
  const refusals = (calls: string[]) => `${open()}
    for (const call of [${calls.map((call) => `() => { ${call} }`).join()}]) {
      try { call(); console.log('accepted'); } catch (error) { console.log(String(error)); }
    }
    connection.close();`;
  const refused = (calls: string[]) =>
    calls.map(() => expect.stringMatching(/^TypeError: .*pika\.connect\(\)/));

  test('where an async function is given', async (context) => {
    const calls = [
      'channel.basic_consume(queue, async () => {})',
      'channel.add_on_return_callback(async () => {})',
      'channel.add_on_cancel_callback(async () => {})',
      'channel.confirm_batch(async () => {})',
      'connection.call_later(0, async () => {})',
      'connection.add_callback_threadsafe(async () => {})',
      'connection.add_on_connection_blocked_callback(async () => {})',
      "connection.on('closed', async () => {})",
      'new pika.BlockingConnection(url, { credentials: async () => {} })',
    ];
    const child = (await setup(context).programQueue()).run(refusals(calls));
    expect(lines(await child.succeeded())).toEqual(refused(calls));
  });

  test('when a callback returns a promise, and its message is not lost', async (context) => {
    const calls = [
      'connection.call_later(0, () => Promise.resolve()); connection.sleep(600)',
      'channel.basic_consume(queue, () => Promise.resolve()); channel.start_consuming()',
    ];
    const queue = await setup(context).programQueue(['kept']);
    expect(lines(await queue.run(refusals(calls)).succeeded())).toEqual(refused(calls));
    await context.expect.poll(queue.size).toBe(1);
  });
});

test.concurrent('callbacks and listeners start from a clean async context', async (context) => {
  const child = (await setup(context).programQueue(['1', '2'])).run(`
    const storage = new (await import('node:async_hooks')).AsyncLocalStorage();
    const show = (who) => console.log(who, storage.getStore());
    const leak = (who) => { show(who); storage.enterWith('leaked'); };
    storage.run('caller', () => {
      ${open()}
      connection.on('closed', () => leak('listener'));
      connection.call_later(0, () => leak('timer'));
      connection.process_data_events();
      channel.basic_consume(queue, (_, { delivery_tag }) => {
        leak('message');
        if (delivery_tag === 2) channel.stop_consuming();
      });
      channel.start_consuming();
      channel.basic_publish('', queue, '3');
      for (const _ of channel.consume(queue)) { show('loop'); break; }
      connection.close();
      show('after');
    });`);
  expect(lines(await child.succeeded())).toEqual([
    'timer undefined',
    'message undefined',
    'message undefined',
    'loop caller',
    'listener undefined',
    'after caller',
  ]);
});
