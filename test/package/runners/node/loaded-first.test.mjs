import { test } from 'node:test';
import * as pika from 'pika-ts';
import * as testing from 'pika-ts/testing';
import { register } from '../checks.cjs';
import { timers } from './timers.mjs';

register({ test, timers, pika, testing });
