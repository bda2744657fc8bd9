const { loadLate, register } = require('../checks.cjs');
const { timers } = require('./timers.cjs');

const load = () => ({ pika: require('pika-ts'), testing: require('pika-ts/testing') });
register({ test, timers, ...loadLate(timers, load) });
