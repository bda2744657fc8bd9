// Settings as they come out of an environment variable.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { inspect } from 'node:util';
import * as pika from 'pika-ts';
import { test } from 'vitest';
import { freshVhost, tls } from '../../support/broker.js';
import { failureOf, useStage } from '../../support/stage.js';

const setup = useStage();
const { SSLOptions, PlainCredentials, ExternalCredentials } = pika;

test.concurrent(
  'escaped, quoted and indented PEM logs in, as text and as files',
  async (context) => {
    const stage = setup(context);
    const vhost = await freshVhost(context);
    await vhost.allow_certificate_user();
    const texts = {
      ca: JSON.stringify(tls.ca),
      cert: tls.client.cert.replace(/^/gm, '    '),
      key: tls.client.key.replaceAll('\n', ' '),
    };
    const folder = mkdtempSync(join(tmpdir(), 'pika-ts-pem-'));
    context.onTestFinished(() => rmSync(folder, { recursive: true }));
    const files = { ca: join(folder, 'ca'), cert: join(folder, 'cert'), key: join(folder, 'key') };
    for (const name of ['ca', 'cert', 'key'] as const) writeFileSync(files[name], texts[name]);

    for (const options of [texts, { files }]) {
      const ssl_options = new SSLOptions(options);
      const keywords = { ssl_options, credentials: new ExternalCredentials() };
      context.expect((await stage.connect(keywords, vhost.tls_url)).is_open).toBe(true);
      context.expect(stage.connectBlocking(keywords, vhost.tls_url).is_open).toBe(true);
    }

    const failure = async (options: pika.TlsContext) =>
      (await failureOf(stage.connect({ ssl_options: new SSLOptions(options) }, vhost.tls_url)))
        .message;
    context
      .expect(await failure({ files: { ca: files.key } }))
      .toContain(`The TLS file '${files.key}' must hold a CERTIFICATE`);
  },
);

// The broker waits for three seconds before it refuses a login, so all are tried at once.
test.concurrent(
  'a refused login gets a hint that shows nothing of the password',
  async (context) => {
    const stage = setup(context);
    const hints = [
      ['hunter2\n', 'password ends with a line break'],
      ['hunter2\r', 'password ends with a line break'],
      [' hunter2', 'password begins or ends with white space'],
      ['"hunter2"', 'password has quotes around it'],
      ['${hunter2}', 'password looks like a placeholder'],
      ['$HUNTER2', 'password looks like a placeholder'],
      ['$hunter_2', 'password looks like a placeholder'],
      ['\\"hunter2\\"', 'password has quotes around it'],
      ['hunter2 # staging', 'password seems to end with a comment'],
      ['[object Promise]', 'password is the text of an object'],
      ['hunter\u200b2', 'password holds an invisible character'],
      ['hunter%402', 'password looks percent-encoded'],
      ['undefined', 'password is the text of a missing value'],
      ['', 'password is empty'],
      ['hunter2', /logfile\.$/],
      ['hunter2', 'user name ends with a line break', 'guest\n'],
    ] as const;
    const tries = hints.map(async ([password, hint, user = 'guest']) => {
      const error = await failureOf(
        stage.connect({ credentials: new PlainCredentials(user, password) }),
      );
      context.expect(error).toBeInstanceOf(pika.exceptions.ProbableAuthenticationError);
      context.expect(error.message).toMatch(hint);
      context.expect(inspect(error, { showHidden: true })).not.toMatch(/hunter/i);
    });
    await Promise.all(tries);
  },
);

test.concurrent('a password that only looks like a slip is sent as it is', async (context) => {
  const vhost = await freshVhost(context);
  const password = '"${secret}" ';
  await vhost.add_user(vhost.name, password);
  const credentials = new PlainCredentials(vhost.name, password);
  context.expect((await setup(context).connect({ credentials }, vhost.url)).is_open).toBe(true);
});

test.concurrent('a refused virtual host gets a hint too', async (context) => {
  const error = await failureOf(setup(context).connect({ virtual_host: '/\n' }));
  context.expect(error.message).toContain('The virtual host ends with a line break');
});

test.concurrent("amqplib's socket options are taken in a URL", async (context) => {
  const stage = setup(context);
  const url = `${stage.url}?keepAlive=true&keepAliveDelay=30000&noDelay=true`;
  context.expect((await stage.connect({}, url)).is_open).toBe(true);
});
