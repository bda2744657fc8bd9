/** How the library starts its worker threads. */
import type { WorkerOptions } from 'node:worker_threads';

/** `process.permission`, which exists only under Node's permission model. */
interface Permission {
  has(scope: string): boolean;
}

/**
 * Returns the options for a worker whose source is a string. The program's loaders and preloads
 * stay out of it, because some wait for the program's thread, which may be blocked.
 */
export function workerOptions(workerData: unknown): WorkerOptions {
  const env = { ...process.env };
  delete env['NODE_OPTIONS'];
  return { eval: true, execArgv: permissionFlags(), env, workerData };
}

/**
 * Returns the flags that keep a worker inside the program's permission model, which a worker with
 * flags of its own would leave. It gets the network if the program has it, and no other right.
 */
export function permissionFlags(): string[] {
  const { permission } = process as { permission?: Permission };
  if (permission === undefined) return [];
  const given = [...process.execArgv, ...(process.env['NODE_OPTIONS'] ?? '').split(/\s+/)];
  // An audit reports what the program lacks, and refuses nothing.
  if (given.includes('--permission-audit')) return [];
  const isStable = process.allowedNodeEnvironmentFlags.has('--permission');
  return [
    isStable ? '--permission' : '--experimental-permission',
    // Before Node 25 the model does not cover the network, and this is false.
    ...(permission.has('net') ? ['--allow-net'] : []),
    // Without it, Node 22 and 24 let a worker that has no entry file read the working directory.
    '--interactive',
    // The program has had the warnings about experimental flags already.
    '--no-warnings',
  ];
}
