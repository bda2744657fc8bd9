// The thread behind frame-proxy.ts.
import net from 'node:net';
import { parentPort, workerData as brokerPort } from 'node:worker_threads';
import { FrameReader, frame, spec } from 'pika-ts/codec';

const sent = [];
const sockets = new Set();
let client;
let refusal = null;
let insertion = null;
let stalledQueue = null;
let notFoundText = null;
let dropsArguments = false;
let starvesNextConsumer = false;

const commands = {
  sent: () => sent,
  send: (bytes) => void client.write(bytes),
  sendAfter: (name, bytes) => void (insertion = { name, bytes }),
  refuse: (wanted) => void (refusal = wanted),
  stallQueue: (queue) => void (stalledQueue = queue),
  rewordNotFound: (text) => void (notFoundText = text),
  dropConsumeArguments: () => void (dropsArguments = true),
  starveNextConsumer: () => void (starvesNextConsumer = true),
  reset: () => sockets.forEach((socket) => socket.destroy()),
};

function relay(from, to, rewrite) {
  const reader = new FrameReader();
  sockets.add(from.setNoDelay(true));
  from.on('data', (chunk) => {
    const frames = [...reader.push(chunk)];
    to.write(Buffer.concat(frames.flatMap((one) => (one.method ? rewrite(one) : one.marshal()))));
  });
  from.on('error', () => to.destroy());
  from.on('close', () => {
    sockets.delete(from);
    to.end();
  });
}

function serve(socket) {
  client = socket;
  const broker = net.connect(brokerPort, '127.0.0.1');
  /** For each channel, the close that replaces the broker's next one. */
  const closes = new Map();
  const marshal = (channel, method) => new frame.Method(channel, method).marshal();

  relay(socket, broker, ({ channel_number: channel, method }) => {
    sent.push({ ...method, name: method.NAME, channel });
    if (method.queue === stalledQueue) return [];
    if (dropsArguments && method instanceof spec.Basic.Consume) method.arguments = {};
    if (starvesNextConsumer && method instanceof spec.Basic.Consume) {
      starvesNextConsumer = false;
      method.arguments = { 'x-stream-offset': 'next' };
    }
    if (method.NAME !== refusal?.name || refusal.times-- <= 0) return marshal(channel, method);
    // A request that the broker really refuses keeps its side of the channel in step.
    const ids = [method.INDEX >> 16, method.INDEX & 0xffff];
    closes.set(channel, new spec.Channel.Close(refusal.code, refusal.text, ...ids));
    return marshal(channel, new spec.Queue.Declare(0, 'no such queue', true));
  });

  relay(broker, socket, ({ channel_number: channel, method }) => {
    if (method instanceof spec.Channel.Close) {
      if (method.reply_code === 404) method.reply_text = notFoundText ?? method.reply_text;
      method = closes.get(channel) ?? method;
      closes.delete(channel);
    }
    if (method.NAME !== insertion?.name) return marshal(channel, method);
    const { bytes } = insertion;
    insertion = null;
    return [marshal(channel, method), bytes];
  });
}

parentPort.on('message', ([name, ...args]) => parentPort.postMessage(commands[name](...args)));
const server = net.createServer(serve);
server.listen(0, '127.0.0.1', () => parentPort.postMessage(server.address().port));
