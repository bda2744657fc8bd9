import { spawn, type ChildProcess, type SpawnOptions } from 'node:child_process';
import { mkdtempSync } from 'node:fs';
import type { RequestOptions } from 'node:https';
import type { Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { WORKER_SOURCE } from './worker-source.generated.js';

/** What the watchdog process removes when its owner is done, or has died. */
export interface Resources {
  processGroups: number[];
  folders: string[];
  /** The engine API request that deletes a container. */
  containerRemoval?: RequestOptions;
}

/** Waits until a background process has ended, keeping this process alive meanwhile. */
export async function ended(child: ChildProcess): Promise<void> {
  if (hasEnded(child)) return;
  child.ref();
  await new Promise((resolve) => child.once('exit', resolve));
}

/** Whether a process has ended, or never started. */
export function hasEnded(child: ChildProcess): boolean {
  return child.pid === undefined || child.exitCode !== null || child.signalCode !== null;
}

/**
 * Owns processes, folders and a container, and removes them on `release()` or when this process
 * ends. The removal is done by a second process, since no hook runs in one that is killed.
 */
export class Watchdog {
  private readonly children = new Set<ChildProcess>();
  private readonly folders: string[] = [];
  private containerRemoval: RequestOptions | undefined;
  // Detached, so that the Ctrl+C which ends this process does not reach it.
  private readonly process = spawn(process.execPath, ['-e', WORKER_SOURCE], {
    detached: true,
    windowsHide: true,
    stdio: ['pipe', 'ignore', 'ignore'],
    env: { ...process.env, NODE_OPTIONS: '' },
  });

  constructor() {
    // A failed start or write shows in the exit code, which release() reports.
    this.process.on('error', () => {});
    this.process.stdin.on('error', () => {});
    this.process.unref();
    (this.process.stdin as Partial<Socket>).unref?.();
  }

  /** Starts a background process in a group of its own. */
  spawn(command: string, args: string[], options: SpawnOptions): ChildProcess {
    const child = spawn(command, args, { ...options, detached: true });
    // A process that could not start has no pid, and reads as ended.
    child.on('error', () => {});
    child.unref();
    this.children.add(child);
    this.report();
    child.once('exit', () => {
      this.children.delete(child);
      this.report();
    });
    return child;
  }

  /** Makes a temporary folder that only this user can read. */
  makeFolder(): string {
    const folder = mkdtempSync(join(tmpdir(), 'pika-ts-'));
    this.folders.push(folder);
    this.report();
    return folder;
  }

  /** Registers a container, by the engine API request that deletes it. */
  ownContainer(removal: RequestOptions): void {
    this.containerRemoval = removal;
    this.report();
  }

  /** Removes everything now. May be called again. */
  async release(): Promise<void> {
    this.process.stdin.end();
    await ended(this.process);
    if (this.process.exitCode !== 0) {
      throw new Error("The test broker's processes, files or container could not be removed");
    }
    await Promise.all([...this.children].map(ended));
  }

  private report(): void {
    if (this.process.stdin.writableEnded) return;
    const resources: Resources = {
      processGroups: [...this.children].flatMap((child) => child.pid ?? []),
      folders: this.folders,
      containerRemoval: this.containerRemoval,
    };
    this.process.stdin.write(`${JSON.stringify(resources)}\n`);
  }
}
