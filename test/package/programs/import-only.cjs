// Prints what loading the package started or changed, and which packages it loaded.
const { createHook } = require('node:async_hooks');
// Node sets up its idle default resolver when this module loads, whoever loads it.
require('node:dns');

const state = () => [...process.eventNames(), ...Reflect.ownKeys(globalThis)];
const before = state();
const started = [];
// A promise or the library's empty async context runs nothing, unlike a timer, socket or thread.
const INERT = ['PROMISE', 'pika-ts'];
const hook = createHook({
  init: (id, type) => INERT.includes(type) || started.push(type),
}).enable();
require('pika-ts');
hook.disable();

const packages = Object.keys(require.cache).flatMap(
  (path) => path.match(/node_modules[\\/]([^\\/]+)/)?.[1] ?? [],
);
const added = state().filter((name) => !before.includes(name));
console.log(
  JSON.stringify({ started, added: added.map(String), packages: [...new Set(packages)] }),
);
