import { createRequire } from 'node:module';
import { test } from 'node:test';
import { loadLate, register } from '../checks.cjs';
import { timers } from './timers.mjs';

const require = createRequire(import.meta.url);
const load = () => ({ pika: require('pika-ts'), testing: require('pika-ts/testing') });
register({ test, timers, ...loadLate(timers, load) });
