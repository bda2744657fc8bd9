import { describe, expect, test } from 'vitest';
import { lines, open } from '../../support/blocking-program.js';
import { useStage } from '../../support/stage.js';

const setup = useStage();
const MIB = 1024 * 1024;
const backlog = (mebibytes: number) => Array(mebibytes * 16).fill(Buffer.alloc(MIB / 16));

describe.concurrent('with heartbeat 4, a callback that is busy for 45 s', () => {
  const BUSY = `for (const end = Date.now() + 200; Date.now() < end; ); stall(44.8);`;

  test('keeps its connection', async (context) => {
    const queue = await setup(context).programQueue(['work']);
    const child = queue.run(`${open({ heartbeat: 4 })}
      channel.basic_consume(queue, (ch, method) => {
        ${BUSY}
        ch.basic_ack(method.delivery_tag);
        ch.stop_consuming();
      });
      channel.start_consuming();
      connection.close();`);
    await child.succeeded();
    expect(await queue.size()).toBe(0);
  });

  test('keeps it with a backlog far larger than the ring, and holds little of that', async (context) => {
    const bodies = backlog(100);
    const queue = await setup(context).programQueue(bodies);
    const child = queue.run(`${open({ heartbeat: 4 })}
      const before = process.memoryUsage.rss();
      let count = 0;
      channel.basic_consume(queue, (ch, method) => {
        if (++count === 1) {
          ${BUSY}
          console.log(process.memoryUsage.rss() - before);
        }
        ch.basic_ack(method.delivery_tag);
        if (count === ${bodies.length}) ch.stop_consuming();
      });
      channel.start_consuming();
      connection.close();`);
    expect(Number(await child.succeeded())).toBeLessThan(40 * MIB);
    expect(await queue.size()).toBe(0);
  });
});

describe.concurrent('a backlog that no prefetch bounds', () => {
  const bodies = backlog(48);
  // `dawdle` goes on for two seconds after the client has taken in nearly all that it should. The
  // limit of 16 MiB counts each delivery's overhead too, so the bodies alone may never reach it.
  const DAWDLE = `
    const held = () => (gc(), gc(), process.memoryUsage().arrayBuffers);
    const before = held();
    function dawdle(call) {
      while (channel.is_open && process.memoryUsage().arrayBuffers - before < 15 * ${MIB}) call();
      for (const end = Date.now() + 2000; Date.now() < end; ) call();
      console.log(held() - before);
    }
    const publish = () => (channel.basic_publish('', 'nowhere', 'x'), stall(0.01));
    let count = 0;`;
  const inCallback = (work: string) => `
    channel.basic_consume(queue, (ch, method) => {
      ${work};
      if (++count === ${bodies.length}) ch.stop_consuming();
    });
    channel.start_consuming();`;
  const inLoop = (work: string) => `
    for (const [method] of channel.consume(queue)) {
      ${work};
      if (++count === ${bodies.length}) break;
    }`;
  const SLEEPS = 'if (count === 0) dawdle(() => connection.sleep(0.1))';
  const PUBLISHES = 'if (count === 0) dawdle(publish)';
  // Each ack reads four messages' worth, so by then the rest of the queue would have come in.
  const ACKS = `channel.basic_ack(method.delivery_tag);
    if (count < 200) stall(0.01);
    if (count === 200) console.log(held() - before)`;

  test.for([
    ['a callback sleeps', inCallback(SLEEPS)],
    ['a callback publishes', inCallback(PUBLISHES)],
    ['a callback acks', inCallback(ACKS)],
    ['a consume() loop sleeps', inLoop(SLEEPS)],
    ['a consume() loop acks', inLoop(ACKS)],
  ] as const)('is held in part while %s, and then all arrives', async ([, consume], context) => {
    const queue = await setup(context).programQueue(bodies);
    const child = queue.run(`${open({ heartbeat: 4 })} ${DAWDLE} ${consume}`);
    expect(Number(await child.succeeded())).toBeLessThan(22 * MIB);
  });
});

test.concurrent('bodies larger than the ring pass both ways', async (context) => {
  const queue = await setup(context).programQueue();
  const child = queue.run(`${open({ heartbeat: 4 })}
    const { randomBytes } = await import('node:crypto');
    const body = randomBytes(${5 * MIB + 1});
    channel.basic_publish('', queue, body);
    channel.confirm_delivery();
    channel.basic_publish('', queue, body);
    console.log(channel.basic_get(queue, true)[2].equals(body));
    console.log(channel.consume(queue, true).next().value[2].equals(body));`);
  expect(lines(await child.succeeded())).toEqual(['true', 'true']);
});
