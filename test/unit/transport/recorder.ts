import { Buffer } from 'node:buffer';
import type { Address, TransportEvents } from '../../../src/transport/transport.js';

export const address = (port: number, changes: Partial<Address> = {}): Address => ({
  host: '127.0.0.1',
  port,
  tls: null,
  serverName: null,
  webSocketUrl: null,
  connectTimeout: null,
  keepAliveDelay: null,
  ...changes,
});

/** Remembers what a transport reports. */
export class Recorder implements TransportEvents {
  isOpen = false;
  chunks: Buffer[] = [];
  receivedBytes = 0;
  writtenBytes = 0;
  error: (Error & { code?: string }) | undefined;

  get text() {
    return Buffer.concat(this.chunks).toString();
  }

  opened() {
    this.isOpen = true;
  }

  received(chunk: Buffer) {
    if (!this.isOpen || this.error) throw new Error('Bytes arrived outside the life of the link');
    this.chunks.push(Buffer.from(chunk));
    this.receivedBytes += chunk.length;
  }

  written(byteCount: number) {
    this.writtenBytes += byteCount;
  }

  closed(error: Error) {
    if (this.error) throw new Error('The link closed twice');
    this.error = error;
  }
}

/** Chunks of uneven sizes, whose bytes show any loss or reordering. */
export function unevenChunks(totalBytes: number): Buffer[] {
  const chunks = [];
  for (let index = 1, total = 0; total < totalBytes; index++) {
    const size = Math.min(
      1 + ((index * 104_729) % (index % 3 ? 512 * 1024 : 300)),
      totalBytes - total,
    );
    chunks.push(Buffer.alloc(size, `<${index}>`));
    total += size;
  }
  return chunks;
}
