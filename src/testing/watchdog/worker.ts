// The watchdog process. Each line of its input is the current list of resources. The input ends
// when the owner closes it or dies, and whatever the last line lists is then removed.
import { rm } from 'node:fs/promises';
import http from 'node:http';
import https from 'node:https';
import { createInterface } from 'node:readline';
import { setTimeout as delay } from 'node:timers/promises';
import type { Resources } from './watchdog.js';

function send(options: https.RequestOptions): Promise<number | undefined> {
  return new Promise((resolve, reject) => {
    (options.protocol === 'https:' ? https : http)
      .request({ ...options, agent: false }, (response) => resolve(response.resume().statusCode))
      .on('error', reject)
      .end();
  });
}

async function removeContainer(request: https.RequestOptions): Promise<void> {
  let status: number | undefined;
  // The engine may still be creating or starting the container of an owner that has just died.
  for (let attempt = 0; attempt < 5; attempt++) {
    status = await send(request);
    if (status === 204) return;
    await delay(500);
  }
  if (status !== 404) throw new Error(`The container engine answered ${status}`);
}

async function remove({ processGroups, folders, containerRemoval }: Resources): Promise<void> {
  for (const group of processGroups) {
    try {
      process.kill(-group, 'SIGKILL');
    } catch {
      // It has ended by itself.
    }
  }
  for (const folder of folders) await rm(folder, { recursive: true, force: true, maxRetries: 10 });
  if (containerRemoval) await removeContainer(containerRemoval);
}

let latest: Resources = { processGroups: [], folders: [] };
createInterface({ input: process.stdin })
  .on('line', (line) => (latest = JSON.parse(line) as Resources))
  .on('close', () => void remove(latest));
