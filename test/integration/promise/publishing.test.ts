import { connect, type Socket } from 'node:net';
import { exceptions } from 'pika-ts';
import { expect, test } from 'vitest';
import { failureOf, onBothTransports, watched } from '../../support/stage.js';
import { serve } from '../../unit/transport/loopback.js';

const MIB = 1024 * 1024;

onBothTransports((setup) => {
  test('a publish resolves on its confirm, unless the channel opts out', async (t) => {
    const stage = setup(t);
    const queue = await stage.queue();
    const { connection, channel, proxy } = await stage.openThroughProxy();
    const [plain, transacted] = [
      await connection.channel({ confirm: false }),
      await connection.channel(),
    ];
    await transacted.tx_select();
    await channel.basic_publish('', queue, 'first');
    proxy.black_hole();
    const confirmed = watched(channel.basic_publish('', queue, 'confirmed'));
    await plain.basic_publish('', queue, 'unconfirmed');
    await transacted.basic_publish('', queue, 'transacted');
    expect((await stage.counts(queue)).ready).toBe(1);
    expect(confirmed.isPending).toBe(true);
    proxy.restore();
    await Promise.all([confirmed.promise, transacted.tx_commit()]);
    await stage.reaches(queue, { ready: 4 });
  });

  test.sequential(
    'a buffer that is reused at once arrives intact at a peer that had stalled',
    async (t) => {
      const stage = setup(t);
      const queue = await stage.queue();
      const url = new URL(stage.url);
      const target = { host: url.hostname, port: Number(url.port) };
      let peer!: Socket;
      url.port = String(
        await serve((socket) =>
          (peer = socket).pipe(connect(target).on('error', () => {})).pipe(socket),
        ),
      );
      const { channel } = await stage.open({}, url.href);
      peer.pause();
      // That is more than the kernel takes, so most of it is written long after its call.
      const body = Buffer.alloc(MIB);
      const calls = [];
      for (let index = 0; index < 24; index++) {
        calls.push(channel.basic_publish('', queue, body.fill(index)));
        body.fill(0xee);
        await new Promise(setImmediate);
      }
      peer.resume();
      await Promise.all(calls);
      for (let index = 0; index < 24; index++) {
        const [, , received] = await channel.basic_get(queue, true);
        expect(received!.equals(body.fill(index))).toBe(true);
      }
    },
  );

  test('a refusal fails the publish that it concerns', async (t) => {
    const stage = setup(t);
    const full = await stage.queue(1, { 'x-max-length': 1, 'x-overflow': 'reject-publish' });
    const { channel } = await stage.open();
    await expect(channel.basic_publish('', full, '')).rejects.toThrow(exceptions.NackError);
    const unroutable = channel.basic_publish('', 'nowhere', '', { mandatory: true });
    await expect(unroutable).rejects.toThrow(exceptions.UnroutableError);
    await expect(channel.basic_publish('missing', '', '')).rejects.toMatchObject({
      reply_code: 404,
    });
  });

  test('close() reports the refusal of an unconfirmed publish, once', async (t) => {
    const connection = await setup(t).connect();
    await (await connection.channel({ confirm: false })).basic_publish('missing', '', '');
    await expect(connection.close()).rejects.toMatchObject({ reply_code: 404 });
    await connection.close();
  });

  test('unconfirmed publishes wait for a link that takes no more', async (t) => {
    const stage = setup(t);
    const queue = await stage.queue();
    const { connection, proxy } = await stage.openThroughProxy();
    const channel = await connection.channel({ confirm: false });
    const body = Buffer.alloc(MIB / 4);
    proxy.black_hole();
    let sent = 0;
    const flood = async () => {
      while (sent++ < 400)
        await channel.basic_publish('amq.direct', 'nowhere', body, { timeout: 0.3 });
    };
    expect((await failureOf(flood())).cause).toBeInstanceOf(exceptions.CallTimeout);
    const last = channel.basic_publish('', queue, 'last');
    proxy.restore();
    await last;
    await stage.reaches(queue, { ready: 1 });
  });

  test('past max_buffered_bytes a publish is refused, and the earlier ones go out', async (t) => {
    const stage = setup(t);
    const queue = await stage.queue();
    const { channel, proxy } = await stage.openThroughProxy({ max_buffered_bytes: MIB });
    const lost = new Promise((resolve) => channel.connection.on('lost', resolve));
    proxy.refuse();
    proxy.reset();
    await lost;
    const publish = () => channel.basic_publish('', queue, Buffer.alloc(MIB * 0.3125));
    const held = [publish(), publish(), publish()];
    const refusal = await failureOf(publish());
    expect(refusal).toBeInstanceOf(exceptions.PublishNotSent);
    expect(refusal.message).toContain('max_buffered_bytes');
    proxy.restore();
    await Promise.all(held);
    expect((await stage.counts(queue)).ready).toBe(3);
  });
});
